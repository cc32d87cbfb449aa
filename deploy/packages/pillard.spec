# tools/package builds the files, and defines `tree`, `pillard_version` and `pillard_revision`.

# The files are ready as they are, so rpmbuild must not strip or compress them again.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# Every release of rpm reads gzip. A system in FIPS mode needs SHA-256 digests.
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8

Name: pillard
Version: %{pillard_version}
Release: %{pillard_revision}
Summary: Server for SaltStack pillar that is never stale
License: Apache-2.0
Recommends: ca-certificates, git-core, gnupg2, openssh-clients

%description
pillard reads a Salt master's configuration and pillar tree, compiles each
minion's pillar as Salt would, and serves it over HTTP. A minion checks its
copy before every job, and so sees each edit at once.

%install
cp -a %{tree}/. %{buildroot}

# The service stays off until an operator has configured and enabled it. In each script, $1 is the number of this
# package's versions that will be installed after the step.
%post
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
if [ "$1" -eq 1 ]; then
  echo "pillard is installed, and is not running yet. To set it up, see /usr/share/doc/pillard/docs/tutorial.md."
fi

%preun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
  systemctl disable --now pillard.service
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  if [ "$1" -ge 1 ]; then
    systemctl try-restart pillard.service || true
  fi
fi

%files
%config(noreplace) /etc/default/pillard
/usr/bin/pillard
/usr/lib/systemd/system/pillard.service
/usr/share/bash-completion/completions/pillard
/usr/share/fish/vendor_completions.d/pillard.fish
/usr/share/zsh/site-functions/_pillard
/usr/share/man/man1/pillard*.1.gz
%doc /usr/share/doc/pillard
