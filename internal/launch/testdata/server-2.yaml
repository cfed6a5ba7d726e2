#cloud-config
bootcmd:
  - - sh
    - -c
    - |
      #!/bin/sh
      set -eu
      root=${K3SPKI_ROOT:-}
      gate=$root/var/lib/k3spki/before-start
      systemd() { [ -d "$root/run/systemd/system" ] || ! command -v rc-service >/dev/null; }
      put() {
        mkdir -p "$root${1%/*}"
        cat >"$root$1.new"
        chmod "$2" "$root$1.new"
        mv "$root$1.new" "$root$1"
      }
      put /var/lib/k3spki/run 700 <<'END'
      root=${K3SPKI_ROOT:-}
      export PATH="$root/usr/local/sbin:$root/usr/local/bin:$PATH:$root/opt/bin" K3SPKI_SETTINGS_FILE="$root/etc/default/k3spki"
      # The file is data: nothing in it is run.
      while IFS= read -r line; do [ -z "$line" ] || command export "$line"; done <<LIST
      $({ systemctl show-environment | grep ^AWS_; cat "$K3SPKI_SETTINGS_FILE"; } 2>/dev/null | LC_ALL=C sed -nE '
      s/^[^ -~]*[[:space:]]*(export +)?([A-Za-z_][A-Za-z0-9_]*)[[:space:]]*=[[:space:]]*/\2=/
      /^[A-Za-z_][A-Za-z0-9_]*=/!d
      :join
      s/[[:space:]]*$//
      $!{/[^\\]\\$/{N;s/\\\n//;bjoin
      };}
      /^[^=]*='\''.*'\''$/{s/=./=/;s/.$//p;d;}
      /^[^=]*=".*"$/{s/=./=/;s/.$//;s/\\([\\"$`])/\1/g;p;d;}
      s/\\(.)/\1/g;p')
      LIST
      exec "$@"
      END
      put /var/lib/k3spki/before-start 700 <<'END'
      #!/bin/sh
      set -eu
      root=${K3SPKI_ROOT:-}
      gate=$root/var/lib/k3spki/before-start
      systemd() { [ -d "$root/run/systemd/system" ] || ! command -v rc-service >/dev/null; }
      # A stop signals this shell alone.
      trap 'kill $!; wait; exit 1' TERM INT
      (
        exec 9<"$gate"
        flock 9 2>/dev/null || true
        # In a service, these are the service's own.
        [ -z "${INVOCATION_ID:-}${RC_SVCNAME:-}" ] ||
          unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE \
            AWS_ROLE_ARN AWS_WEB_IDENTITY_TOKEN_FILE AWS_REGION AWS_DEFAULT_REGION
        export K3SPKI_TIMEOUT="${K3SPKI_TIMEOUT:-20m}"
        exec sh "$root/var/lib/k3spki/run" sh -c 'K3SPKI_ROOT=$0 K3SPKI_DRY_RUN= K3SPKI_BEFORE_START=true exec "$@"' "$root" \
          k3spki install --cluster=prod --role=server --join=https://lb:6443 --elect-founder
      ) &
      status=0
      wait $! || status=$?
      trap - TERM INT
      # A node that was installed still starts after k3spki is removed.
      if [ $status = 127 ] && [ -e "$root/var/lib/k3spki/node.json" ]; then exec "$@"; exit; fi
      [ $status = 0 ] || exit $status
      service() { if systemd; then systemctl --no-block "$1" "$2"; else rc-service "$2" "$1"; fi; }
      [ ! -e "$root/var/lib/k3spki/claim.json" ] || service restart k3spki-founder
      service start k3spki-sync || true
      exec "$@"
      END

      # From here on, k3s starts only after "k3spki install" has succeeded.
      if systemd; then
        hook() {
          file=/etc/systemd/system/$1.service.d/50-k3spki.conf
          # Stopping a unit that is only queued would cancel those that require it.
          [ -e "$root$file" ] || [ "$(systemctl is-active "$1")" = inactive ] || systemctl stop "$1" || true
          put "$file" 644
        }
        hook k3s <<END
      [Unit]
      StartLimitIntervalSec=0
      [Service]
      ExecStartPre=/bin/sh $gate
      TimeoutStartSec=0
      Restart=always
      RestartSec=10
      END
        printf '[Unit]\nConditionPathExists=!%s\n' "$gate" | hook k3s-agent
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

      # A service that the image has is left as it is. In /etc, k3s's uninstall
      # script would take one of these for a second k3s, and leave the keys.
      define() {
        if systemd; then
          for dir in /etc /lib /usr/lib /usr/local/lib; do
            [ ! -e "$root$dir/systemd/system/$1.service" ] || return 0
          done
          { mkdir -p "$root$dir" && [ -w "$root$dir" ]; } || dir=/etc
          put "$dir/systemd/system/$1.service" 644 <<END
      [Unit]
      Description=k3spki $2
      Wants=network-online.target
      After=network-online.target
      StartLimitIntervalSec=0
      [Service]
      ExecStart=/bin/sh $root/var/lib/k3spki/run k3spki $2
      Restart=on-failure
      RestartSec=10
      [Install]
      WantedBy=multi-user.target
      END
        else
          for dir in /usr/local/etc /etc; do
            [ ! -e "$root/etc/init.d/$1" ] && ! rc-service --exists "$1" 2>/dev/null || return 0
            put "$dir/init.d/$1" 755 <<END
      #!/sbin/openrc-run
      command=/bin/sh
      command_args="$root/var/lib/k3spki/run k3spki $2"
      supervisor=supervise-daemon respawn_delay=10 $3
      pidfile=/run/$1.pid
      output_log=/var/log/$1.log
      error_log=/var/log/$1.log
      END
          done
        fi
      }
      define k3spki-sync 'sync --watch' respawn_max=0
      define k3spki-founder 'founder confirm' 'respawn_max=3 respawn_period=3600'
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
      systemd() { [ -d "$root/run/systemd/system" ] || ! command -v rc-service >/dev/null; }
      enable() { if systemd; then systemctl enable "$1"; else rc-update add "$1" default; fi; }
      enable k3spki-sync
      enable k3s || { echo "If k3s is installed later, k3spki install runs before its first start."; exit 0; }
      status=0
      sh "$gate" || status=$?
      # If that failed, the service keeps trying it, and goes no further.
      if systemd; then systemctl --no-block start k3s; else rc-service k3s start; fi
      exit "$status"
