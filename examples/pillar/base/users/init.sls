{% import_yaml './accounts.yaml' as accounts %}
users:
{% for name, account in accounts.items() if account.roles == 'all' or grains.get('role') in account.roles %}
  {{ name }}:
    uid: {{ account.uid }}
    groups: {{ account.groups | json }}
    shell: {{ account.get('shell', '/bin/bash') }}
{% endfor %}
