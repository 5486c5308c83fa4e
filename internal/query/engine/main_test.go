package engine_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

func TestMain(m *testing.M) {
	enginetest.Use()
	m.Run()
}
