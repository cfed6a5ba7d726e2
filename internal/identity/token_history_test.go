package identity_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func keeping(count, generation int) identity.TokenRequest {
	request := tokenRequest(generation, "")
	request.Keep = count
	return request
}

// tokenAt returns a token with one generation a day from the start of 2030.
func tokenAt(generation int) *identity.Token {
	var stored identity.Primary
	for day := 1; day <= generation; day++ {
		at := identity.Attempt{Now: time.Date(2030, 1, day, 0, 0, 0, 0, time.UTC)}
		_, stored, _ = identity.Next(tokenRequest(day, ""), stored, at)
	}
	return pkitest.Must(identity.As[*identity.Token](stored))
}

func TestTheOldestPasswordsAreGivenUpOnlyOnRequest(t *testing.T) {
	whole := tokenAt(13)
	for _, count := range []int{0, 13} {
		_, next, _ := identity.Next(keeping(count, 13), whole, now())
		if next != identity.Primary(whole) || !bytes.Contains(pkitest.Must(identity.Encode(next)), []byte(`"format":"1"`)) {
			t.Errorf("keeping %d of 13 changes the record", count)
		}
	}
	wantRefusal(t, keeping(9, 13), whole, "keep_passwords", "at least 10")

	short := step[*identity.Token](t, keeping(10, 13), whole)
	data := pkitest.Must(identity.Encode(short))
	third := pkitest.Must(whole.At(3))
	fourth := pkitest.Must(whole.At(4))
	if !bytes.Contains(data, []byte(`"format":"2"`)) || bytes.Contains(data, []byte(third.Reveal())) || !bytes.Contains(data, []byte(`[{"generation":4,`)) {
		t.Error("the record is not of format 2 with a history from generation 4")
	}
	if short.GenerationOf(third) != 0 || short.GenerationOf(fourth) != 4 || !pkitest.Must(short.At(4)).Equal(fourth) {
		t.Error("the passwords that stay have other generations")
	}
	if short.Serial != whole.Serial+1 || !short.RotatedAt().Equal(whole.RotatedAt()) || !short.Current().Equal(whole.Current()) {
		t.Error("giving up passwords is not a change in place")
	}
	_, err := short.At(3)
	pkitest.WantError(t, err, "4 to 13", "given up")

	notice, _ := short.GivenUpSince(whole)
	for _, want := range []string{"generations 1 to 3", "from 2030-01-01T00:00:00Z", "generation 4, which was stored at 2030-01-04T00:00:00Z", "first release refuse"} {
		if !strings.Contains(notice.Detail, want) {
			t.Errorf("%q lacks %q", notice.Detail, want)
		}
	}
	if summary, impact := short.Describe(); impact != identity.ImpactDropsTrust || !strings.Contains(summary, "below 4 are given up") {
		t.Errorf("%q has impact %s", summary, impact)
	}

	// Without the argument, nothing more is given up and nothing comes back.
	later := step[*identity.Token](t, keeping(0, 14), short)
	if _, more := later.GivenUpSince(short); more || later.Oldest() != 4 || later.GenerationOf(later.Current()) != 14 {
		t.Errorf("generation 14 has the passwords from %d", later.Oldest())
	}
	foreseesEach(t, whole, time.Now(), keeping(12, 13), keeping(12, 13), keeping(10, 14), keeping(0, 15))
}

func TestAFullTokenHasAWayOn(t *testing.T) {
	t.Parallel()
	request := tokenRequest(0, "")
	var stored identity.Primary
	var refusedAt []int
	for request.Generation < 520 {
		request.Generation++
		if request.Generation > 450 {
			request.Password = pki.NewSecret(fmt.Sprint(request.Generation, strings.Repeat(`"`, identity.MaxPasswordLength-3)))
		}
		_, next, refusal := identity.Next(request, stored, now())
		if refusal == nil {
			stored = next
			continue
		}
		if refusedAt == nil {
			leaked := request
			leaked.Incident.Text = strings.Repeat("x", identity.MaxLabelLength)
			step[*identity.Token](t, leaked, stored)
		}
		refusedAt = append(refusedAt, request.Generation)
		request.Keep = pkitest.Must(strconv.Atoi(advice(t, refusal)["keep_passwords"]))
		stored = step[*identity.Token](t, request, stored)
	}
	promised := tokenRequest(1, "").PlainRotations()
	if len(refusedAt) < 2 || refusedAt[0] <= promised+1 || promised < 406 {
		t.Errorf("%d rotations are promised, and these generations were refused: %v", promised, refusedAt)
	}
	if got := keeping(promised, 1).PlainRotations(); got != identity.Unlimited {
		t.Errorf("with keep_passwords, %d rotations fit", got)
	}
}
