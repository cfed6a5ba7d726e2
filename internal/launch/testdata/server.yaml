#cloud-config
bootcmd:
  - - sh
    - -c
    - |
      #!/bin/sh
      set -eu
      root=${K3SPKI_ROOT:-}
      gate=$root/var/lib/k3spki/before-start
      systemd() { [ -d "${K3SPKI_ROOT:-}/run/systemd/system" ] || ! command -v rc-service >/dev/null; }
      put() {
        mkdir -p "$root${1%/*}"
        cat >"$root$1.new"
        chmod "$2" "$root$1.new"
        mv "$root$1.new" "$root$1"
      }

      # From here on, k3s starts only after "k3spki install" has succeeded.
      if systemd; then
        hook=/etc/systemd/system/k3s.service.d/50-k3spki.conf
        [ -e "$root$hook" ] || systemctl stop k3s || true
        put $hook 644 <<END
      [Unit]
      StartLimitIntervalSec=0
      [Service]
      ExecStartPre=/bin/sh $gate
      TimeoutStartSec=0
      Restart=always
      RestartSec=10
      END
        hook=/etc/systemd/system/k3s-agent.service.d/50-k3spki.conf
        [ -e "$root$hook" ] || systemctl stop k3s-agent 2>/dev/null || true
        put $hook 644 <<END
      [Unit]
      ConditionPathExists=!$gate
      END
      else
        hook() {
          grep -qs '# k3spki$' "$root/etc/conf.d/$1" && return
          rc-service --ifstarted "$1" stop 2>/dev/null || true
          mkdir -p "$root/etc/conf.d"
          printf '\nstart() { %s; } # k3spki\n' "$2" >>"$root/etc/conf.d/$1"
        }
        hook k3s 'command_args="'"$gate"' $command $command_args"; command=/bin/sh; default_start'
        hook k3s-agent false
      fi

      {
        cat <<'END'
      set -eu
      settings=${K3SPKI_ROOT:-}/etc/default/k3spki
      (
      set -a
      [ ! -f "$settings" ] || . "$settings"
      END
        printf %s 'K3SPKI_TIMEOUT="${K3SPKI_TIMEOUT:-20m}" k3spki install --cluster=prod --role=server --join=https://lb:6443 --elect-founder
      '
        cat <<'END'
      )
      systemd() { [ -d "${K3SPKI_ROOT:-}/run/systemd/system" ] || ! command -v rc-service >/dev/null; }
      service() { if systemd; then systemctl --no-block "$1" "$2"; else rc-service "$2" "$1"; fi; }
      [ ! -e "${K3SPKI_ROOT:-}/var/lib/k3spki/claim.json" ] || service restart k3spki-founder
      service start k3spki-sync || true
      exec "$@"
      END
      } | put /var/lib/k3spki/before-start 700

      # A service that the image has, from k3spki's package or otherwise, is left as it is.
      define() {
        if systemd; then
          for dir in /etc /lib /usr/lib /usr/local/lib; do
            [ ! -e "$root$dir/systemd/system/$1.service" ] || return 0
          done
          put "/etc/systemd/system/$1.service" 644 <<END
      [Unit]
      Description=k3spki $2
      Wants=network-online.target
      After=network-online.target
      StartLimitIntervalSec=0
      [Service]
      EnvironmentFile=-/etc/default/k3spki
      ExecStart=/usr/bin/env k3spki $2
      Restart=on-failure
      RestartSec=10
      [Install]
      WantedBy=multi-user.target
      END
        elif [ ! -e "$root/etc/init.d/$1" ]; then
          put "/etc/init.d/$1" 755 <<END
      #!/sbin/openrc-run
      command=/usr/bin/env
      command_args="k3spki $2"
      $3
      pidfile=/run/$1.pid
      output_log=/var/log/$1.log
      error_log=/var/log/$1.log
      set -a
      [ ! -f "$root/etc/default/k3spki" ] || . "$root/etc/default/k3spki"
      set +a
      END
        fi
      }
      define k3spki-sync 'sync --watch' 'supervisor=supervise-daemon respawn_delay=10 respawn_max=0'
      define k3spki-founder 'founder confirm' command_background=yes
      if systemd; then systemctl daemon-reload; fi
merge_how: list(append)+dict(no_replace,recurse_list)+str()
runcmd:
  - - sh
    - -c
    - |
      #!/bin/sh
      set -eu
      root=${K3SPKI_ROOT:-}
      gate=$root/var/lib/k3spki/before-start
      systemd() { [ -d "${K3SPKI_ROOT:-}/run/systemd/system" ] || ! command -v rc-service >/dev/null; }
      for name in k3s k3spki-sync; do
        if systemd; then systemctl enable "$name"; else rc-update add "$name" default; fi
      done
      status=0
      sh "$gate" || status=$?
      # If that failed, the service keeps trying it, and goes no further.
      if systemd; then systemctl --no-block start k3s; else rc-service k3s start; fi
      exit "$status"
