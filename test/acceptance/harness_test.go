package acceptance

import (
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-testing/compare"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"

	"github.com/k3spki/terraform-provider-k3spki/internal/provider"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// HashiCorp's harness checks after every step that a plan is empty, and that an
// import gives the state that a create did. It takes its settings from the
// environment, so these runs are not parallel.
func TestUnderThePluginHarness(t *testing.T) {
	for cli, host := range map[tf.CLI]string{tf.Tofu: "registry.opentofu.org", tf.Terraform: "registry.terraform.io"} {
		t.Run(string(cli), func(t *testing.T) {
			env := tf.New(t, cli, moto.New(t).Env()...).Env
			for _, setting := range append(env, "TF_ACC_TERRAFORM_PATH="+rig.Tool(t, string(cli)), "TF_ACC_PROVIDER_HOST="+host, "K3SPKI_STORE=secretsmanager") {
				name, value, _ := strings.Cut(setting, "=")
				// The harness sets the CLI's other variables itself, and refuses to share them.
				if !strings.HasPrefix(name, "TF_") || strings.HasPrefix(name, "TF_ACC_") || name == "TF_CLI_CONFIG_FILE" {
					t.Setenv(name, value)
				}
			}
			resource.UnitTest(t, resource.TestCase{
				ProtoV6ProviderFactories: map[string]func() (tfprotov6.ProviderServer, error){
					"k3spki": func() (tfprotov6.ProviderServer, error) { return provider.NewServer("test"), nil },
				},
				Steps: harnessSteps(),
			})
		})
	}
}

func harnessSteps() []resource.TestStep {
	hash, signer := statecheck.CompareValue(compare.ValuesSame()), statecheck.CompareValue(compare.ValuesDiffer())
	compared := func() []statecheck.StateCheck {
		return []statecheck.StateCheck{
			hash.AddStateValue(ca, tfjsonpath.New("ca_hash")),
			signer.AddStateValue(ca, tfjsonpath.New("fingerprints").AtMapKey("server")),
		}
	}
	steps := []resource.TestStep{
		{Config: four(noKeys), ConfigStateChecks: compared()},
		{Config: four(noKeys, generation(3)), ExpectError: regexp.MustCompile("Generation does not follow")},
		{
			Config: four(noKeys, generation(2)), ConfigStateChecks: compared(),
			ConfigPlanChecks: resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{
				plancheck.ExpectResourceAction(ca, plancheck.ResourceActionReplace),
				plancheck.ExpectKnownValue(ca, tfjsonpath.New("impact"), knownvalue.StringExact("rolling-restart")),
				plancheck.ExpectKnownValue(keys, tfjsonpath.New("key_id"), knownvalue.NotNull()),
			}},
		},
	}
	for address, unseen := range map[string][]string{
		ca: {"algorithm", "validity", "root_validity", "allow_outage"}, keys: {"algorithm"}, server: {"ca_hash"}, agent: {"ca_hash"},
	} {
		steps = append(steps, resource.TestStep{
			ResourceName: address, ImportState: true, ImportStateId: "prod",
			ImportStateVerify: true, ImportStateVerifyIdentifierAttribute: "cluster", ImportStateVerifyIgnore: unseen,
		})
	}
	return steps
}
