apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# The stand-in for k3s has the kubelet's port.
enableServer: false
healthzPort: 0
# The kernel and its settings are the host's.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
# Nothing is evicted or collected because the host is busy.
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
