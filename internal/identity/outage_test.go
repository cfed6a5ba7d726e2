package identity_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestAnUnrelatedRootIsRefusedWithWhatMustRestart(t *testing.T) {
	tree, root := pkitest.K3sTree(pkitest.Default), pkitest.Root("root", pkitest.PathLength(0))
	tree["server-ca.crt"], tree["server-ca.key"] = pkitest.Bundle(root), pkitest.SEC1(root.Key)
	imported, request := importCAs(t, tree), caRequest(2, 2, 1)
	wantRefusal(t, request, imported, "allow_outage", "server, agent and pod would have to restart", "kubeconfig")
	request.AllowOutage = true
	if summary, impact := step[*identity.Roots](t, request, imported).Describe(); impact != identity.ImpactOutage {
		t.Errorf("%s has impact %s", summary, impact)
	}
}
