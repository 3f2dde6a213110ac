- name: raw.orders
  columns:
    id: int
    customer_id: int
    status: text
    amount: decimal(8, 2)
    ordered_at: timestamp
    updated_at: timestamp
- name: raw.customers
  columns: {id: int, name: text, country: text, updated_at: timestamp}
