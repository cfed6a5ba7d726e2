output "api_url" { value = module.cluster.api_url }
output "ca_hash" { value = module.cluster.ca_hash }
output "certificate_authority_data" { value = module.cluster.certificate_authority_data }
