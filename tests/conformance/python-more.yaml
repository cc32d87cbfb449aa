# More of what goes through Python.

functions-of-salts-own:
  about: A function that is not native, and a native one with an option that is not.
  refused: {3006: python-failed}
  sls: |
    version: {{ salt['test.version']() }}
    banner: {{ salt.slsutil.banner(width=30, title='T', text='x') | tojson }}
    fallback: {{ salt.cmd.run('echo {{ "{{ 1 + 1 }}" }}', template='jinja') | tojson }}
    size: {{ salt.file.find('@ROOT@/pillar', name='top.sls', print='size') }}
    date: {{ '2031-03-09 next friday' | strftime }}
    toml: {{ salt.slsutil.serialize('toml', {'a': 1}) | tojson }}
    missing: {{ ['no.such' in salt, salt.no is defined] }}
sdb:
  about: "`sdb.get`, and `config.get` of an `sdb://` value, through a site's own driver."
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      extension_modules: '@ROOT@/ext'
      safe: {driver: shout}
      token: sdb://safe/token
    ext/sdb/shout.py: "def get(key, profile=None):\n    return key.upper()\n"
  sls: |
    v: {{ [salt.sdb.get('sdb://safe/a'), salt.config.get('token'), opts.token] }}
values-that-cross:
  about: Tuples, bytes, big numbers and objects cross, and so do changes to the arguments.
  files:
    master.yaml: &extension |
      pillar_roots: {base: ['@ROOT@/pillar']}
      extension_modules: '@ROOT@/ext'
    ext/modules/own.py: |
      import datetime

      def odd():
          return (1, b"\xff", 2**70, {1: None, (2, 3): 1.5})

      def day():
          return datetime.date(2031, 3, 9)

      def year(day):
          return day.year

      def grow(tree, more):
          tree["inner"]["list"].append(1)
          more.append(2)

      def count():
          __context__["calls"] = __context__.get("calls", 0) + 1
          return __context__["calls"]
  sls: |
    odd: {{ salt.own.odd() | string | tojson }}
    object: {{ [salt.own.day() | string, salt.own.day().strftime('%d'), salt.own.day().nothing is defined, salt.own.year(salt.own.day())] }}
    {% set inner = {'list': []} %}{% set more = [] %}{% do salt.own.grow({'inner': inner}, more=more) %}
    changed: {{ [inner, more] }}
    context: {{ [salt.own.count(), salt.own.count()] }}
py-changes-grains-and-pillar:
  about: What a Python file changes in place reaches later files and the result.
  files:
    pillar/top.sls: "base: {'*': [before, python, after]}"
    pillar/before.sls: "{% do grains.roles.append('jinja') %}a: 1"
    pillar/python.sls: |
      #!py
      def run():
          __grains__["roles"].append("python")
          __pillar__["planted"] = 1
          return {"seen": list(__grains__["roles"])}
    pillar/after.sls: "after: {{ [grains.roles, pillar.planted] }}"
  minions: [{id: a, grains: {roles: [web]}}]
py-in-git:
  about: A Python file in a git remote finds the files beside it.
  files:
    master.yaml: "pillar_roots: {}\next_pillar:\n  - git: ['master file://@ROOT@/repos/site']\n"
  repos:
    site:
      master:
        top.sls: "base: {'*': [app]}"
        app/port.txt: "8080"
        app/init.sls: |
          #!py
          import os

          def run():
              root = __opts__["pillar_roots"][__env__][0]
              with open(os.path.join(os.path.dirname(__file__), "port.txt")) as port:
                  return {"port": int(port.read()), "top": os.path.exists(root + "/top.sls")}
py-odd-results:
  about: None adds nothing, and neither an exit nor text that is no mapping passes.
  files:
    pillar/top.sls: "base: {'*': [{{ grains.id }}]}"
    pillar/nothing.sls: "#!py\ndef run():\n    return None\n"
    pillar/text.sls: "#!py\ndef run():\n    return 'a: 1'\n"
    pillar/object.sls: "#!py\ndef run():\n    return {'a': object()}\n"
    pillar/bytes.sls: "#!py|gpg\ndef run():\n    return {'a': b'text', 'b': b'\\xff'}\n"
  minions: [{id: nothing}, {id: text, refused: data-shape}, {id: object, refused: data-shape}, {id: bytes}]
own-modules-replace-salts:
  about: A site's own ext_pillar and renderer replace the native ones, and use its `_utils`.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      module_dirs: ['@ROOT@/site']
      ext_pillar:
        - cmd_yaml: 'echo first: 1'
        - stack: unused
        - extra_minion_data_in_pillar: {include: '*'}
    site/_utils/helper.py: "def shout(text):\n    return text.upper()\n"
    site/_pillar/stack.py: |
      def ext_pillar(minion_id, pillar, word):
          return {"own": __utils__["helper.shout"](word), "given": list(pillar), "dunder": list(__pillar__), "id": __opts__["minion_id"]}
    site/_renderers/toml.py: "def render(data, *args, **kwargs):\n    return {'lines': len(data.readlines())}\n"
  sls: "#!toml\nnot toml\n"
decrypt-pillar-by-another-renderer:
  about: "`decrypt_pillar` may name a site's own renderer."
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      extension_modules: '@ROOT@/ext'
      decrypt_pillar_renderers: [mirror]
      decrypt_pillar: [secret: mirror]
    ext/renderers/mirror.py: "def render(data, *args, **kwargs):\n    return data[::-1]\n"
  sls: "secret: terces\n"
objects-behave-as-in-python:
  about: Operators, filters and tests on what is not plain data give Python's answers.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      extension_modules: '@ROOT@/ext'
    ext/modules/my.py: |
      import datetime, decimal, ipaddress, urllib.parse
      import requests.structures
      def url(): return urllib.parse.urlparse("https://h:8/p")
      def headers(): return requests.structures.CaseInsensitiveDict(A=1)
      def address(): return ipaddress.ip_address("10.0.0.1")
      def network(): return ipaddress.ip_network("10.0.0.0/31")
      def zero(): return decimal.Decimal(0)
      def day(n): return datetime.datetime(2020, 1, n)
  sls: |
    {% set my = salt.my %}
    url: [{{ my.url().hostname | default('localhost') }}, {{ my.url()[0] }}, {{ my.url() | length }}, {{ [my.url()] | tojson }}]
    headers: [{{ my.headers().get('a') }}, {{ my.headers()['a'] }}, {{ my.headers().b | default(2) }}, {{ my.headers() is mapping }}, {{ 'a' in my.headers() }}]
    address: [{{ my.address() | int }}, {{ my.address() in [my.address()] }}, {{ my.address() + 1 }}, {{ my.address() in my.network() }}]
    hosts: [{% for host in my.network() %}{{ host }}, {% endfor %}]
    zero: [{{ my.zero() == 0 }}, {{ 'y' if my.zero() else 'n' }}, {{ my.zero() is number }}, {{ my.zero() | default(1, true) }}]
    days: [{{ my.day(2) == my.day(2) }}, {{ my.day(2) < my.day(3) }}, {{ my.day(2) >= my.day(3) }}, '{{ my.day(2) | strftime }}', {{ (my.day(5) - my.day(2)).days }}]
    sorted: {{ [my.day(3), my.day(1)] | sort | map(attribute='day') | list }}
a-module-that-declines-to-load:
  about: Its functions do not exist.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      extension_modules: '@ROOT@/ext'
    ext/modules/off.py: "def __virtual__():\n    return False\ndef f():\n    return 1\n"
    ext/modules/on.py: "def __virtual__():\n    return True\ndef f():\n    return 1\n"
  sls: "a: [{{ 'off.f' in salt }}, {{ salt['off.f'] is defined }}, {{ 'on.f' in salt }}]\n"
