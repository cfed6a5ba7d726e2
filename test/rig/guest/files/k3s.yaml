# For a real k3s in a guest. The disk is an overlay, which cannot carry another.
snapshotter: native
# These are the settings of kubelet.yaml, for the same reasons.
kubelet-arg:
  - feature-gates=KubeletInUserNamespace=true
  - make-iptables-util-chains=false
  - local-storage-capacity-isolation=false
  - eviction-hard=memory.available<0%
  - image-gc-high-threshold=100
