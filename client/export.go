package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
)

// ExportFormat is the media type of a file of columns.
type ExportFormat string

// The formats.
const (
	Arrow   ExportFormat = "application/vnd.apache.arrow.stream"
	Parquet ExportFormat = "application/vnd.apache.parquet"
)

// Exported says how an export went.
type Exported struct {
	Summary
	Rows int64 `json:"rows"`
	// Error is what Export returns too.
	Error *Error `json:"error,omitempty"`
}

// Export writes the answer to a query as a file, with its summary in the metadata under "hitherto".
// If it returns an error, what it has written is no whole file.
func (c *Client) Export(ctx context.Context, q Query, format ExportFormat, file io.Writer) (e Exported, _ error) {
	data, err := json.Marshal(q)
	if err != nil {
		return e, err
	}
	body, err := c.open(ctx, q.onlyReads, func(ctx context.Context, server string) (io.ReadCloser, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, server+queryPath, bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Accept", fmt.Sprintf("multipart/mixed; type=%q", format))
		return c.caller().Do(request)
	})
	if err != nil {
		return e, err
	}
	defer body.Close() //nolint:errcheck // nothing was written
	err = readParts(body, func(part *multipart.Part) error {
		if part.Header.Get("Content-Type") != string(format) {
			return json.NewDecoder(part).Decode(&e)
		}
		_, err := io.Copy(file, part)
		return err
	})
	return e, outcome(e.Error, err)
}

// outcome prefers the error that a server has sent after its files.
func outcome(sent *Error, err error) error {
	if sent == nil {
		return err
	}
	sent.Status = http.StatusOK
	return sent
}

// readParts takes a multipart body, whose first line shows its boundary.
func readParts(body io.Reader, visit func(*multipart.Part) error) error {
	in := bufio.NewReaderSize(body, 64<<10)
	start, _ := in.Peek(80) // the parts say if it is too short
	line, _, _ := strings.Cut(string(start), "\r\n")
	boundary, ok := strings.CutPrefix(line, "--")
	if !ok {
		return fmt.Errorf("the server sent %.20q, and not the format that was asked for; upgrade it", line)
	}
	for parts := multipart.NewReader(in, boundary); ; {
		part, err := parts.NextPart()
		if err == io.EOF { // a body that breaks off gives a wrapped one
			return nil
		} else if err != nil {
			return fmt.Errorf("the reply broke off: %w", err)
		}
		if err := visit(part); errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the reply broke off: %w", err)
		} else if err != nil {
			return err
		}
	}
}
