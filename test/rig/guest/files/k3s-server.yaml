# For a real k3s server in a guest. The add-ons would pull images.
disable: [coredns, servicelb, traefik, local-storage, metrics-server]
# These would need kernel modules and sysctls, which are the host's. Agents learn of them from a server.
flannel-backend: none
disable-kube-proxy: true
disable-network-policy: true
