resource "k3spki_agent_token" "this" {
  cluster            = "prod"
  keep_keys_in_state = false
}

ephemeral "k3spki_secrets" "this" {
  cluster  = "prod"
  wait_for = [k3spki_agent_token.this.stored.checksum]
}

# The values can go to write-only arguments, providers and provisioners.
resource "terraform_data" "token_file" {
  triggers_replace = k3spki_agent_token.this.generation

  provisioner "local-exec" {
    command     = "umask 077 && printenv TOKEN >agent-token"
    environment = { TOKEN = ephemeral.k3spki_secrets.this.agent_token }
  }
}
