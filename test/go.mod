module github.com/k3spki/terraform-provider-k3spki/test

go 1.26.0

require github.com/k3spki/terraform-provider-k3spki v0.0.0

replace github.com/k3spki/terraform-provider-k3spki => ../
