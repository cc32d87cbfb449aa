web1: {role: web, site: ams, os_family: Debian, num_cpus: 4}
web2: {role: web, site: fra, os_family: RedHat, num_cpus: 8}
db1: {role: db, site: ams, os_family: Debian, mem_total: 32768}
cache1: {role: cache, site: ams, os_family: Debian, mem_total: 8192}
