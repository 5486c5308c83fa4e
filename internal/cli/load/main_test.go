package load_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

func TestMain(m *testing.M) {
	enginetest.Use()
	disktest.TempInMemory()
	m.Run()
}
