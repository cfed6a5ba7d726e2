data "k3spki_node" "server" {
  cluster       = "prod"
  role          = "server"
  join_url      = "https://k3s.example.com:6443"
  elect_founder = true
  config        = yamlencode({ tls-san = ["k3s.example.com"] })

  user_data_version = 2
}

# For a launch template, which takes base64.
output "user_data" {
  value = base64encode(data.k3spki_node.server.user_data)
}

# For the role of the instance profile.
output "iam_policy" {
  value = data.k3spki_node.server.iam_policy
}
