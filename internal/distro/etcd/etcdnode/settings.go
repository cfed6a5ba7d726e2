package etcdnode

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// maxNodeName leaves room in a file's name for the rest of it.
const maxNodeName = 200

// Check refuses settings that no store could make work.
func Check(role identity.Role, settings state.Etcd) error {
	if err := role.CheckCertificates(settings.Certificates); err != nil {
		return err
	}
	for _, name := range settings.Certificates {
		if err := identity.ValidateName("certificate", name); err != nil {
			return err
		}
	}
	if err := etcd.ValidateEndpoint(cmp.Or(settings.Endpoint, etcd.DefaultEndpoint)); err != nil {
		return err
	}
	for _, endpoint := range settings.Datastore {
		if err := etcd.ValidateEndpoint(endpoint); err != nil {
			return err
		}
	}
	if settings.NodeName != "" {
		if err := validateNodeName(settings.NodeName); err != nil {
			return err
		}
	}
	return checkLeafSettings(role, settings)
}

func checkLeafSettings(role identity.Role, settings state.Etcd) error {
	if err := validateAltNames(settings.SANs...); err != nil {
		return fmt.Errorf("--san: %w", err)
	}
	if settings.Validity != 0 && settings.Validity < identity.MinLeafValidity {
		return fmt.Errorf("--validity is at least %s", identity.MinLeafValidity)
	}
	describesLeaves := len(settings.SANs) > 0 || settings.Validity != 0
	if role == identity.RoleEtcdClient && describesLeaves {
		return errors.New("an etcd-client issues nothing; set the names and the validity on its k3spki_certificate")
	}
	return nil
}

func validateAltNames(names ...string) error {
	_, err := identity.Leaf{}.WithAltNames(names...)
	return err
}

func validateNodeName(name string) error {
	isDNSName := identity.ValidateDNSName(name) == nil
	isWildcard := strings.Contains(name, "*")
	if !isDNSName || isWildcard || len(name) > maxNodeName {
		return fmt.Errorf("the host's name %.80q cannot be part of a certificate or a file's name; give a DNS name with --node-name", name)
	}
	return nil
}
