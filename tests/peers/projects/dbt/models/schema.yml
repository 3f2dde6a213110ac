sources:
  - name: raw
    tables:
      - name: orders
        config: {event_time: ordered_at}
      - name: people
        identifier: customers
  - name: files
    config:
      meta: {external_location: 'files/{name}.csv'}
    tables:
      - name: rates

models:
  - name: stg_orders
    description: One row for each order.
    config: {event_time: ordered_at}
    columns:
      - name: id
        data_tests: [not_null, unique]
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [placed, paid, returned]}
      - name: amount
        data_tests:
          - unique
          - not_null:
              config: {severity: warn}
          - not_null:
              name: unpaid_amount_is_known
              config: {where: "status <> 'paid'"}
          - at_most:
              arguments: {limit_value: 100}
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: ref('customer_totals'), field: id}
