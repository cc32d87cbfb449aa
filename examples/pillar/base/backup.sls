backup:
  target: backup.{{ grains.site }}.example.com
  keep_days: 30
