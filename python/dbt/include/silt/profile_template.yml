fixed:
  type: silt
prompts:
  warehouse: {hint: the folder or URL of the tables, default: warehouse}
  schema: {hint: where models go, default: main}
  threads: {hint: how many models run side by side, type: int, default: 4}
