package client_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
)

func TestPlainRequestToTLSSaysWhatToDo(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	c := &client.Client{Server: server.Listener.Addr().String()}
	_, err := c.Status(t.Context())
	if err == nil || !strings.Contains(err.Error(), "https://") {
		t.Errorf("got %v, want advice to use https://", err)
	}
}
