# The id is the cluster's name.
terraform import k3spki_service_keys.this prod
