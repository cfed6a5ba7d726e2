# The id is the cluster's name.
terraform import k3spki_server_token.this prod
