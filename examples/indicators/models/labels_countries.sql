MODEL (name labels.countries, kind SEED (path 'seeds/countries.csv', header true));
