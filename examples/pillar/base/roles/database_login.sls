database:
  host: db1
  name: shop
  password: example-not-a-secret
