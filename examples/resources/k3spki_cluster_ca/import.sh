# The id is the cluster's name.
terraform import k3spki_cluster_ca.this prod
