"""Runs a model's batch on Spark. The program starts `serve.main`, and plans and commits."""
