ops: {uid: 2001, groups: [sudo], roles: all}
monitor: {uid: 2002, groups: [adm], roles: all, shell: /usr/sbin/nologin}
deploy: {uid: 2003, groups: [www], roles: [web]}
dba: {uid: 2004, groups: [postgres], roles: [db]}
