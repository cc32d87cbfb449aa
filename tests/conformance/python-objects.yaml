# Lists and dicts keep their identity and their class on the way to Python and back.

one-dict-under-two-keys:
  about: Overriding one of the keys changes both.
  files:
    pillar/top.sls: "base: {'*': [shared, later]}"
    pillar/shared.sls: |
      #!py
      def run():
          limits = {"open_files": 1024}
          return {"web": limits, "db": limits}
    pillar/later.sls: "db: {open_files: 4096}"
function-returns-its-argument:
  about: The result is the template's own object, and so is a part of it. Classes survive.
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\nextension_modules: '@ROOT@/extmods'\n"
    extmods/modules/site.py: |
      import collections
      def same(value):
          return value
      def twice():
          return [[]] * 2
      def ordered():
          return collections.OrderedDict(b=1, a=2)
      def kind(value):
          return type(value).__name__
  sls: |
    {% set own = {'ports': [22]} %}
    {% do salt.site.same(own).update({'name': 'ssh'}) %}{% do salt.site.same([own.ports])[0].append(80) %}
    {% set pair = salt.site.twice() %}{% do pair[0].append(1) %}
    own: {{ own }}
    pair: {{ pair }}
    ordered: {{ [salt.site.ordered() | string, salt.site.ordered() | yaml] | json }}
    kinds: {{ [salt.site.kind(odict()), salt.site.kind('a' | safe), (salt.site.same('a' | safe) + '<') | string] | json }}
tuples-are-not-joined:
  about: Under `pillar_merge_lists`, a tuple is replaced and not joined.
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\npillar_merge_lists: true\n"
    pillar/top.sls: "base: {'*': [first, later]}"
    pillar/first.sls: "#!py\ndef run(): return {'tuple': (1,), 'list': [1]}"
    pillar/later.sls: "{tuple: [2], list: [2]}"
tuples-are-not-decrypted:
  about: The `gpg` renderer does not look inside a tuple.
  sls: |
    #!py|gpg
    def run(): return {"a": ("-----BEGIN PGP MESSAGE-----x-----END PGP MESSAGE-----",)}
python-changes-defaults:
  about: A list in `defaults` that a Python file changes is what the next include sees.
  sls: "include: [first: {defaults: {ports: [22]}}, second]"
  files:
    pillar/first.sls: "#!py\ndef run():\n    ports.append(80)\n    return {'first': 1}"
    pillar/second.sls: "second: {{ ports }}"
