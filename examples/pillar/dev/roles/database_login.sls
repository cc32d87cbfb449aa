database:
  host: localhost
  name: shop_dev
  password: dev
