name: indicators
warehouse: warehouse
variables:
  landing: landing
