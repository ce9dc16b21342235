return {
  bridges = {
    warehouse = { url = os.getenv("WAREHOUSE_URL") or "http://127.0.0.1:7420", token = { secret = "WAREHOUSE" } },
  },
}
