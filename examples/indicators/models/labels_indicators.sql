MODEL (name labels.indicators, kind SEED (path 'seeds/indicators.csv', header true));
