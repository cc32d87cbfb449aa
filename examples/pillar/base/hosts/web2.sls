# This one takes new releases first.
nginx:
  canary: true
timezone: Europe/Amsterdam
