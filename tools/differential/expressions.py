"""Jinja expressions over the pure filters, methods and functions, by the type that they give.

`any` stands where real files meet values of the wrong type. Left out, since Salt's own answer differs from
run to run: the order of a set, the address of an object, the clock and chance.
"""

from differential.grammar import Grammar

GRAINS = {
    "os": "Debian",
    "os_family": "Debian",
    "cpus": 4,
    "roles": ["web", "db"],
    "ipv4": ["10.1.2.3", "127.0.0.1"],
    "net": {"eth0": ["10.1.2.3"], "mtu": 1500, "vlan": None},
}

TEXTS = r"""
'' ¦ 'a' ¦ 'web01' ¦ 'Web-01.example.com' ¦ ' two  words ' ¦ 'a,b,,c' ¦ 'a:b' ¦ 'maxOpenFiles' ¦ 'HTTPPort_x'
'12' ¦ '-3' ¦ '1.50' ¦ '0x1F' ¦ '007' ¦ '1e3' ¦ '1_000' ¦ 'yes' ¦ 'null' ¦ 'None' ¦ '2.5 GiB' ¦ '512kb' ¦ '10M'
"it's" ¦ 'say "hi"' ¦ 'back\\slash' ¦ 'one\ntwo\n' ¦ 'a\n\n b\r\nc' ¦ 'tab\there' ¦ 'café Ünï' ¦ '日本語' ¦ 'ß'
'<b>x</b> &amp; <!-- y --> &lt;z&gt;' ¦ 'a&b=c d/e?f#g' ¦ '#x: [y]' ¦ '- z' ¦ '%s' ¦ '{}' ¦ '*' ¦ 'aGk=' ¦ 'aGk'
'a well-known, long-lived host -- and one more--with extraordinarily-hyphenated words in a row that runs on'
'see https://example.com/a_(b), (www.example.org) or mail root@example.com. ftp://x example.net:80/y'
'/srv//a/../b/' ¦ './x/..' ¦ '../up' ¦ 'AA:bb:0c:00:11:22' ¦ grains.os
('a<b> cD_e'|safe) ¦ ('webHost & x'|e)
"""

ADDRESSES = """
'10.1.2.3' ¦ '10.1.2.3/24' ¦ '10.0.0.0/30' ¦ '10.0.0.4/31' ¦ '192.0.2.7/32' ¦ '8.8.8.8' ¦ '127.0.0.1' ¦ '0.0.0.0'
'169.254.0.1' ¦ '224.0.0.1' ¦ '240.0.0.1' ¦ '100.64.0.1' ¦ '172.16.0.9/255.255.255.248' ¦ '10.0.0.1/0.0.0.3'
'::1' ¦ '::' ¦ '::1/126' ¦ 'FD00:0:0::01' ¦ 'fd00::/125' ¦ 'fe80::1' ¦ 'fe80::1%eth0' ¦ 'fec0::1' ¦ 'ff02::1' ¦ '2600::1/127'
'2001:db8::1' ¦ '::ffff:10.1.2.3' ¦ '1:0:0:2:0:0:0:3' ¦ '10.1.2' ¦ '010.1.2.3' ¦ '10.0.0.1/33' ¦ 'host' ¦ '' ¦ none ¦ 5
"""

GRAMMAR: Grammar = {
    "any": (
        "«text» ¦ «text» ¦ «int» ¦ «float» ¦ «bool» ¦ none ¦ «list» ¦ «list» ¦ «dict» ¦ «dict» ¦ «odd»",
        "«text» ¦ «number» ¦ «bool» ¦ «list» ¦ «dict» ¦ «mixed»",
    ),
    "odd": (
        "missing ¦ grains.absent ¦ (1, 'a') ¦ () ¦ range(3) ¦ {'a': 1}.items() ¦ {'b': 1, 'a': 2}.keys() ¦ odict(b=1, a=[2]) ¦ 'é'.encode()",
        "",
    ),
    "small": ("0 ¦ 1 ¦ 2 ¦ 3 ¦ 5 ¦ (-1) ¦ (-2)", ""),
    "count": ("1 ¦ 2 ¦ 3", ""),
    "width": ("1 ¦ 4 ¦ 7 ¦ 12 ¦ 25 ¦ 40", ""),
    "flag": ("true ¦ false", ""),
    "part": ("'a' ¦ 'e' ¦ ',' ¦ ' ' ¦ '.' ¦ '-' ¦ 'we' ¦ '01' ¦ '\\n' ¦ 'é' ¦ ''", ""),
    "key": ("'a' ¦ 'b' ¦ 'n' ¦ 'z' ¦ 'tags'", ""),
    "path": (
        "'a' ¦ 'a:b' ¦ 'a:b:c' ¦ 'b:0' ¦ 'b:-1' ¦ 'tags:1' ¦ 'z:n' ¦ '1' ¦ 'net:eth0:0' ¦ 'roles' ¦ 'net:vlan' ¦ 'cpus'",
        "",
    ),
    "regex": (
        r"""'\\d+' ¦ '^(\\w)(.*)$' ¦ '[a-e]' ¦ '(a)|(b)' ¦ '\\s*' ¦ '(?i)web' ¦ '\\b' ¦ '(?P<n>\\.)' ¦ '$' ¦ 'x*' ¦ '(?<=a).' ¦ '\\W+?'""",
        "",
    ),
    "address": (ADDRESSES, ""),
    "addresses": ("«address» ¦ «address» ¦ [«address», «address», «address»] ¦ []", ""),
    "class": (
        "none ¦ 'private' ¦ 'public' ¦ 'lo' ¦ 'll' ¦ 'multicast' ¦ 'reserved' ¦ 'sl' ¦ 'unspecified' ¦ 'private, loopback'",
        "",
    ),
    "int": (
        "0 ¦ 1 ¦ 2 ¦ 7 ¦ (-3) ¦ 255 ¦ 1024 ¦ 1500000 ¦ 4294967296 ¦ 123456789012345678901 ¦ grains.cpus",
        """
        («any»|int) ¦ («text»|int(«small», 16)) ¦ («any»|length) ¦ («int» + «int») ¦ («int» * «int») ¦ («int» // «int»)
        («int» % «int») ¦ («int» ** «count») ¦ («any»|wordcount) ¦ («any»|human_to_bytes) ¦ «text».find(«part»)
        («text»|human_to_bytes('M', «flag»)) ¦ «text».rfind(«part», «small») ¦ «text».count(«part») ¦ «list».count(«any»)
        «list».index(«any») ¦ «text».index(«part») ¦ salt.random.seed(«width», «text») ¦ salt.random.rand_int(1, 99999999999, «int»)
        """,
    ),
    "float": (
        "0.5 ¦ 2.0 ¦ (-1.25) ¦ 2.675 ¦ 1e16 ¦ 0.00003 ¦ 1234.5678",
        "(«any»|float) ¦ («number» / «number») ¦ («float» * «number») ¦ («number» - «float») ¦ («float» % «number») ¦ («any»|avg)",
    ),
    "number": (
        "«int» ¦ «float»",
        "«int» ¦ «int» ¦ «float» ¦ («any»|abs) ¦ («any»|round) ¦ («number»|round(«small»)) ¦ («number»|round(«small», 'ceil')) ¦ («numbers»|sum)",
    ),
    "bool": (
        "true ¦ false",
        """
        («any» == «any») ¦ («any» < «any») ¦ («any» in «any») ¦ (not «any») ¦ («any» is «test») ¦ («any»|to_bool) ¦ («any»|is_hex)
        («any»|is_list) ¦ («any»|is_iter) ¦ («any»|exactly_one_true) ¦ («list»|exactly_n_true(«small»)) ¦ «text».«question»()
        («text»|contains_whitespace) ¦ («part»|substring_in_list(«any»)) ¦ «text».startswith(«part») ¦ «text».endswith((«part», «part»))
        («address»|is_ip(«class»)) ¦ («address»|is_ipv4(«class»)) ¦ («address»|is_ipv6(options=«class»)) ¦ («text»|is_ip) ¦ («number»|is_ip) ¦ («list»|is_ip)
        («text» is match(«regex»)) ¦ («text»|check_whitelist_blacklist([«regex», 'w*'], «texts»)) ¦ salt.grains.has_value(«path»)
        salt.grains.equals(«path», «any») ¦ salt.network.is_private(«address») ¦ salt.network.is_loopback(«address»)
        salt.network.ip_in_subnet(«text», «address») ¦ salt.network.ip_in_subnet('10.0.0.1', «address»)
        """,
    ),
    "test": (
        "string ¦ number ¦ integer ¦ float ¦ boolean ¦ none ¦ mapping ¦ list ¦ sequence ¦ iterable ¦ lower ¦ upper ¦ odd ¦ divisibleby(3) ¦ true",
        "",
    ),
    "question": (
        "isalpha ¦ isalnum ¦ isdigit ¦ isspace ¦ islower ¦ isupper ¦ istitle ¦ isidentifier ¦ isascii ¦ isprintable",
        "",
    ),
    "change": (
        """
        upper ¦ lower ¦ capitalize ¦ title ¦ trim ¦ string ¦ e ¦ forceescape ¦ safe ¦ striptags ¦ urlencode ¦ urlize ¦ quote
        md5 ¦ sha1 ¦ sha256 ¦ uuid ¦ base64_encode ¦ regex_escape ¦ to_snake_case ¦ to_camelcase ¦ to_camelcase(true)
        yaml_dquote ¦ yaml_squote ¦ yaml_encode ¦ filesizeformat ¦ filesizeformat(true) ¦ center(«width») ¦ indent(«small», «flag», «flag»)
        wordwrap(«width») ¦ wordwrap(«width», «flag», '/', «flag») ¦ truncate(«width», «flag», '..', «count») ¦ replace(«part», «part»)
        path_join(«text») ¦ hmac_compute(«text») ¦ urlize(«width», «flag», '_top', extra_schemes=['ftp:']) ¦ join(«part»)
        """,
        "",
    ),
    "serializer": (
        "json ¦ json(«flag», «count») ¦ tojson ¦ tojson(«count») ¦ yaml ¦ yaml(false) ¦ pprint ¦ python ¦ string",
        "",
    ),
    "spec": (
        "'{}' ¦ '{!r}' ¦ '{:>8}' ¦ '{:05}' ¦ '{:.2f}' ¦ '{:,}' ¦ '{:x}' ¦ '{:+.1e}' ¦ '{:*^9.3}' ¦ '{:.0%}' ¦ '{0[a]}'",
        "",
    ),
    "percent": (
        "'%s' ¦ '%r' ¦ '%5d' ¦ '%-6s|' ¦ '%03d' ¦ '%.2f' ¦ '%x' ¦ '%g' ¦ '%+e' ¦ '%(a)s' ¦ '%.3s'",
        "",
    ),
    "text": (
        TEXTS,
        """
        («text»|«change») ¦ («text»|«change») ¦ («text»|«change») ¦ («any»|«change») ¦ («any»|«change»)
        («any»|«serializer») ¦ («big»|«serializer») ¦ («dict»|«serializer») ¦ («any» ~ «any») ¦ («text» + «text») ¦ («text» * «small»)
        «text»[«small»:«small»] ¦ «text»[::«small»] ¦ «spec».format(«any») ¦ («percent» % «any») ¦ («percent»|format(«any»))
        «text».strip(«part») ¦ «text».rstrip() ¦ «text».title() ¦ «text».swapcase() ¦ «text».casefold() ¦ «text».zfill(«width»)
        «text».ljust(«width», '.') ¦ «text».replace(«part», «part», «small») ¦ «part».join(«texts») ¦ «text».expandtabs(«small»)
        «text».removeprefix(«part») ¦ «text».translate(''.maketrans('ae', '43', 'w')) ¦ («plain»|regex_replace(«regex», '<\\\\g<0>>'))
        («dict»|xmlattr) ¦ («dict»|urlencode) ¦ ({'r': «dict»}|xml) ¦ («dict»|dict_to_sls_yaml_params)
        salt.file.dirname(«plain») ¦ salt.file.basename(«plain») ¦ salt.file.normpath(«plain») ¦ salt.file.join(«plain», «plain»)
        salt.hashutil.base64_encodestring(«text») ¦ salt.random.hash(«text», 'sha384') ¦ salt.slsutil.serialize('json', «any»)
        salt.slsutil.serialize('yaml', «dict»|tojson|load_json) ¦ salt.slsutil.serialize('yaml', «big»|tojson|load_json, default_flow_style=«flag»)
        salt.network.calc_net(«address») ¦ salt.network.reverse_ip(«address») ¦ («date»|strftime(«form»))
        """,
    ),
    "date": (
        """
        '2031-03-09' ¦ '2031-3-9 4:05' ¦ '2024-02-29T23:59:58Z' ¦ '2031-01-31 +1 month' ¦ '2027-01-01 -2 weeks' ¦ '9 March 2031'
        '12/25/2002' ¦ '@1910000000' ¦ '20310309' ¦ 1910000000 ¦ 86400.25 ¦ '1040814000' ¦ '2031-03-09 1 year 2 days ago'
        """,
        "",
    ),
    "form": (
        "'%F %T' ¦ '%c' ¦ '%x %X %r' ¦ '%-d %e %j %U %W %V %G %u %w' ¦ '%y%m%d %I%p %k %l' ¦ '%^a %h %D %R %C %f%z%Z %% %q'",
        "",
    ),
    "numbers": ("[] ¦ [3, 1, 2] ¦ [1, 1.0, true, 2.5] ¦ [«number», «number»]", ""),
    "texts": (
        "[] ¦ ['b', 'A', 'a'] ¦ [«text», «text»] ¦ grains.roles[:]",
        "«text».split() ¦ «text».split(«part») ¦ «text».rsplit(«part», «small») ¦ «text».splitlines(«flag») ¦ («any»|sorted_ignorecase)",
    ),
    "rows": (
        "[{'n': 2, 'a': 'x', 'tags': ['p', 'q']}, {'n': 1, 'a': 'Y', 'tags': []}, {'n': 2.5, 'a': 'x', 'b': none}]",
        "",
    ),
    "big": (
        "[«list», «dict», «text», «rows»] ¦ {'k': «rows», 'long': «text» * 3, 'd': {'e': [«text», «text», «list»]}} ¦ («text» * 5, «rows»)",
        "",
    ),
    "list": (
        "[] ¦ «numbers» ¦ «texts» ¦ «rows» ¦ [1, 'a', none] ¦ [[1, [2]], [3]] ¦ [['a', 1], ['b', 2]]",
        """
        [«any»] ¦ [«any», «any»] ¦ «texts» ¦ («any»|list) ¦ («list» + «list») ¦ «list»[«small»:] ¦ («any»|sort) ¦ («list»|sort(«flag», «flag»))
        («list»|unique) ¦ («list»|union(«list»)) ¦ («list»|intersect(«any»)) ¦ («list»|difference(«any»)) ¦ («any»|flatten)
        («list»|symmetric_difference(«list»)) ¦ («list»|flatten(«count», «flag»)) ¦ («any»|reverse|list) ¦ («any»|batch(«count»)|list)
        («list»|slice(«count», «any»)|list) ¦ («any»|map('string')|list) ¦ («any»|select|list) ¦ («list»|reject('string')|list)
        («rows»|map(attribute=«key», default=«int»)|list) ¦ («rows»|selectattr(«key», 'eq', «any»)|list) ¦ («rows»|sort(attribute=«key»))
        («rows»|groupby(«key»)|map('list')|list) ¦ («any»|dictsort) ¦ («dict».items()|list) ¦ («dict».values()|list) ¦ («any»|to_entries)
        («any»|zip(«any»)|list) ¦ («list»|zip_longest(«list», fillvalue=0)|list) ¦ («list»|product(«numbers»)|list) ¦ («list»|compress(«list»)|list)
        («numbers»|permutations(«small»)|list) ¦ («numbers»|combinations(«small»)|list) ¦ («numbers»|product(repeat=«small»)|list)
        («numbers»|combinations_with_replacement(«small»)|list) ¦ («any»|json_encode_list) ¦ («any»|random_shuffle(«part»))
        (range(«width» * 3)|list|random_sample(«width», «part»)) ¦ («addresses»|filter_by_networks([«address», '10.0.0.0/8']))
        («numbers»|select|unique).union(«numbers»)|sort ¦ («numbers»|select|unique).symmetric_difference(«numbers»)|sort
        """,
    ),
    "plain": ("(«text» ~ '')", ""),
    "document": (
        "'0644' ¦ '[010, 0, 00, 0x1f, 1:30, on]' ¦ '{a: 1, a: 2}' ¦ '{<<: [{a: 1}, {a: 2, b: 3}], c: 4}' ¦ '[' ¦ ''",
        "",
    ),
    "strategy": ("'smart' ¦ 'recurse' ¦ 'overwrite' ¦ 'list' ¦ 'none'", ""),
    "dict": (
        """
        {} ¦ {'a': 1} ¦ {'b': [1, 2], 'a': {'b': {'c': 'deep'}}} ¦ {'a': {'n': none, 'b': 2}, 'b': [2, 3], 'z': [{'n': 'x'}]}
        {'z': 'é', 'A': true, 'tags': ['x', 'y']} ¦ {1: 'one', 2: 2.0}
        """,
        """
        {«key»: «any», «key»: «any»} ¦ {«key»: «dict»} ¦ dict(«dict», a=«any») ¦ dict(«any») ¦ («any»|from_entries) ¦ («list»|compare_lists(«list»))
        («dict»|to_entries|from_entries) ¦ («dict»|set_dict_key_value(«path», «any»)) ¦ («dict»|update_dict_key_value(«path», «any»))
        («dict»|append_dict_key_value(«path», «any»)) ¦ («dict»|extend_dict_key_value(«path», «any»)) ¦ («dict»|json_encode_dict)
        salt.slsutil.merge(«dict», «dict», «strategy», merge_lists=«flag») ¦ salt.slsutil.update(«dict», «any», «flag», «flag»)
        salt.slsutil.merge_all([«dict», «dict», «dict»]) ¦ salt.defaults.merge(«any», «any», «flag», «flag»)
        salt.defaults.update({'x': «any»}, «dict») ¦ salt.grains.item(«path», «path») ¦ salt.network.convert_cidr(«address»)
        """,
    ),
    "query": (
        "a ¦ n ¦ b ¦ tags ¦ @ ¦ [0] ¦ [-1] ¦ [*] ¦ [] ¦ * ¦ [1:] ¦ [::-1] ¦ a.b ¦ `2` ¦ \\'x\\'",
        """
        [*].«field» ¦ [].«field»[] ¦ «query» | «query» ¦ «query» || «query» ¦ «query» && «query» ¦ [«query», «query»] ¦ !(«query»)
        {y: «query», x: «query»} ¦ [?«field» «comparator» «query»] ¦ [?«field»].«field» ¦ «function»(«query») ¦ «function»([*].«field»)
        sort_by(@, &«field») ¦ max_by(@, &«field») ¦ map(&«field», @) ¦ contains(«query», «query») ¦ join(\\'-\\', «query»)
        not_null(«query», «query») ¦ starts_with(«query», «query») ¦ merge(«query», {q: «query»})
        """,
    ),
    "field": ("a ¦ n ¦ b ¦ tags", ""),
    "comparator": ("== ¦ != ¦ < ¦ >=", ""),
    "function": (
        "abs ¦ avg ¦ ceil ¦ floor ¦ keys ¦ values ¦ length ¦ max ¦ min ¦ reverse ¦ sort ¦ sum ¦ to_array ¦ to_number ¦ to_string ¦ type",
        "",
    ),
    "mixed": (
        "",
        """
        («any»|first) ¦ («any»|last) ¦ («any»|min) ¦ («any»|max) ¦ («any»|sequence) ¦ («any»|to_num) ¦ («any» or «any») ¦ («any» and «any»)
        («any» if «any» else «any») ¦ («any»|default(«any», true)) ¦ («any»[«small»]|default('none')) ¦ («any»|traverse(«path», «any»))
        «dict».get(«key», «any») ¦ «dict».pop(«key», «any») ¦ «dict».setdefault(«key», «any») ¦ «list».pop(«small») ¦ «text».partition(«part»)
        («text»|regex_search(«regex»)) ¦ («text»|regex_match(«regex», «flag», «flag»)) ¦ («text»|load_yaml) ¦ («any»|json|load_json)
        («any»|yaml|load_yaml) ¦ ((«any»|yaml ~ '')|load_yaml) ¦ («text»|base64_decode) ¦ («any»|to_bytes) ¦ («text»|mac_str_to_bytes) ¦ («any»|method_call('count', «part»))
        («addresses»|ipaddr(«class»)) ¦ («addresses»|ipv4) ¦ («addresses»|ipv6(«class»)) ¦ («addresses»|ip_host) ¦ («addresses»|ipwrap)
        («addresses»|network_hosts) ¦ («addresses»|network_size(version=6)) ¦ («dict»|compare_dicts(«dict»)|dictsort(true))
        («rows»|json_query('«query»')) ¦ («rows»|json_query('«query»')) ¦ («dict»|json_query('«query»'))
        salt.grains.get(«path», «any») ¦ salt.config.get(«path», «any») ¦ salt.slsutil.deserialize('yaml', «document»)
        salt.grains.filter_by({'Deb*': «any», 'default': «any», 'b': «any»}, «path», «any», base='b')
        """,
    ),
}
