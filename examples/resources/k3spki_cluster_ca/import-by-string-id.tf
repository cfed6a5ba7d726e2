import {
  to = k3spki_cluster_ca.this
  id = "prod" # the cluster's name
}
