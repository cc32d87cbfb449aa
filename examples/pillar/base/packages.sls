{% from 'lib/os.jinja' import os %}
packages:
  manager: {{ os.manager }}
  installed: {{ os.tools | sort | json }}
