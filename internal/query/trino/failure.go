package trino

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

const advice = "leave out the engine option to use Hitherto's own engine"

// failure is why Trino ended a query.
type failure struct {
	Message string `json:"message"`
	Name    string `json:"errorName"`
	Type    string `json:"errorType"`
}

var kinds = map[string]refusal.Kind{
	"DIVISION_BY_ZERO": refusal.DivisionByZero, "NOT_SUPPORTED": refusal.Unsupported,
	"NUMERIC_VALUE_OUT_OF_RANGE": refusal.OutOfRange,
}

func (f *failure) refusal() error {
	switch f.Name {
	case "NO_NODES_AVAILABLE", "SERVER_STARTING_UP", "SERVER_SHUTTING_DOWN", "REMOTE_HOST_GONE", "REMOTE_TASK_ERROR",
		"REMOTE_TASK_FAILED",
		"REMOTE_TASK_MISMATCH", "TOO_MANY_REQUESTS_FAILED", "PAGE_TRANSPORT_ERROR", "PAGE_TRANSPORT_TIMEOUT",
		"ABANDONED_TASK", "ABANDONED_QUERY",
		"USER_CANCELED", "ADMINISTRATIVELY_KILLED", "ADMINISTRATIVELY_PREEMPTED", "GENERIC_INSUFFICIENT_RESOURCES",
		"ICEBERG_CATALOG_ERROR", "ICEBERG_FILESYSTEM_ERROR":
		return unavailable("Trino could not finish the query: %s", f.Message)
	case "QUERY_QUEUE_FULL":
		return refusal.Errorf(refusal.Overloaded, "Trino: %s", f.Message)
	case "EXCEEDED_TIME_LIMIT", "EXCEEDED_CPU_LIMIT":
		return refusal.Errorf(refusal.Timeout, "Trino: %s", f.Message)
	case "PERMISSION_DENIED":
		return refusal.Errorf(refusal.Forbidden, "Trino: %s", f.Message)
	}
	switch {
	case f.Type == "USER_ERROR":
		kind := cmp.Or(kinds[f.Name], refusal.Kind(refusal.BadSQL))
		return refusal.Errorf(kind, "Trino: %s\nIts SQL differs from Hitherto's; %s", f.Message, advice)
	case f.Type != "INSUFFICIENT_RESOURCES":
		return fmt.Errorf("the query failed in Trino, with %s: %s", f.Name, f.Message)
	case strings.Contains(f.Name, "MEMORY"):
		return refusal.Errorf(refusal.OutOfMemory, "Trino: %s", f.Message)
	}
	return refusal.Errorf(refusal.TooLarge, "Trino: %s", f.Message)
}

func unavailable(format string, args ...any) error {
	return refusal.Errorf(refusal.Unavailable, format+"; try again, or "+advice, args...)
}

// mayPass reports whether the protocol asks for a retry after the status.
func mayPass(status int) bool {
	return status == http.StatusTooManyRequests ||
		http.StatusBadGateway <= status && status <= http.StatusGatewayTimeout
}

func (c *Client) statusError(method string, status int, reply []byte) error {
	switch {
	case mayPass(status):
		return unavailable("Trino at %s answers %d %s", c.host, status, http.StatusText(status))
	case method == http.MethodGet && (status == http.StatusNotFound || status == http.StatusGone):
		return unavailable("Trino at %s has lost the query, perhaps in a restart", c.host)
	}
	// A wrong password is the server's fault, and not that of the user who asked.
	return fmt.Errorf("%s answers %d %s: %s; check the server's --trino",
		c.host, status, http.StatusText(status), refusal.Excerpt(reply))
}
