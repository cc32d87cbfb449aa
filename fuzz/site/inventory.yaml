web1: {os: Debian, os_family: Debian, roles: [web, db], ipv4: [10.0.0.1], ipv6: ['::1'], disks: {sda: {size: 10}}}
