name: payments
warehouse: warehouse
variables:
  landing: landing
