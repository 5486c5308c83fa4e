package refusal_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func TestCodesFollowFromTheKind(t *testing.T) {
	noColumn := refusal.Errorf(refusal.NoColumn, "any words")
	for _, c := range []struct {
		err   error
		code  refusal.Code
		state string
	}{
		{noColumn, refusal.BadSQL, "42703"},
		{refusal.Errorf(refusal.BadSQL, "there is no column"), refusal.BadSQL, "42000"},
		{refusal.Errorf(refusal.BadSQL, "in a view: %w", fmt.Errorf("CHECK: %w", noColumn)), refusal.BadSQL, "42703"},
		{refusal.Errorf(refusal.Syntax, "%w", noColumn), refusal.BadSQL, "42601"},
		{refusal.Errorf(refusal.BadRequest, "%w", noColumn), refusal.BadRequest, "22023"},
		{errors.New("division by zero"), refusal.Internal, ""},
	} {
		code, state := refusal.CodeOf(c.err), refusal.StateOf(c.err)
		if code != c.code || state != c.state {
			t.Errorf("%v: got %s and %q, want %s and %q", c.err, code, state, c.code, c.state)
		}
	}
}
