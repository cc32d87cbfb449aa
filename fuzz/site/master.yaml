pillar_roots: {base: [pillar]}
file_roots: {base: [pillar]}
nodegroups: {web: 'web* and G@os:Debian'}
# Generated templates have no business on this host's disk.
disable_modules: [file, cp, environ]
pillard: {inventory: inventory.yaml, inventory_complete: true}
