backup:
  keep_days: 0
