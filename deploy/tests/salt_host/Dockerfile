# A minimal Debian with systemd, and Salt laid out as its packages do it: the user `salt`, the two units and `salt-pip`.
# Salt itself comes from PyPI, through the image that the tests have built already.

FROM pillard-test-base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openssl procps python3 systemd \
    && rm /etc/systemd/system/multi-user.target.wants/*
COPY --from=pillard-test:salt /opt/salt /opt/salt
COPY salt-master.service salt-minion.service /lib/systemd/system/
RUN useradd --system --home-dir /opt/saltstack/salt salt \
    && ln -s /opt/salt/bin/salt /opt/salt/bin/salt-call /opt/salt/bin/salt-cp /opt/salt/bin/salt-key \
        /opt/salt/bin/salt-master /opt/salt/bin/salt-minion /opt/salt/bin/salt-run /usr/bin \
    && ln -s /opt/salt/bin/pip /usr/bin/salt-pip \
    && install -d /etc/salt/minion.d /etc/salt/pki /var/cache/salt /var/log/salt \
    && install -d -o salt -g salt /etc/salt/master.d /etc/salt/pki/master /var/cache/salt/master \
    && install -m 640 -o salt -g salt /dev/null /var/log/salt/master \
    && install -m 640 -o salt -g salt /dev/null /var/log/salt/key \
    && echo 'user: salt' > /etc/salt/master
