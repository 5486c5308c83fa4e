package duckdb

// void hithertoBindRows(void *info);
// void hithertoInitRows(void *info);
// void hithertoReadRows(void *info, void *output);
// void hithertoForget(void *handle);
import "C"

import (
	"encoding/json"
	"errors"
	"net/rpc"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
)

func (c *connection) defineRowsFunction() error {
	f, text := capi.CreateTableFunction(), capi.CreateLogicalType(capi.TypeVarchar)
	defer capi.DestroyTableFunction(&f)
	defer capi.DestroyLogicalType(&text)
	capi.TableFunctionSetName(f, protocol.RowsFunction)
	capi.TableFunctionAddParameter(f, text)
	capi.TableFunctionSupportsProjectionPushdown(f, true)
	capi.TableFunctionSetBind(f, C.hithertoBindRows)
	capi.TableFunctionSetInit(f, C.hithertoInitRows)
	capi.TableFunctionSetFunction(f, C.hithertoReadRows)
	if capi.RegisterTableFunction(c.handle, f) == capi.StateError {
		return errors.New("cannot define " + protocol.RowsFunction)
	}
	return nil
}

//export hithertoBindRows
func hithertoBindRows(pointer unsafe.Pointer) {
	info := capi.BindInfo{Ptr: pointer}
	argument := capi.BindGetParameter(info, 0)
	defer capi.DestroyValue(&argument)
	var rows protocol.Rowset
	if err := json.Unmarshal([]byte(capi.GetVarchar(argument)), &rows); err != nil {
		capi.BindSetError(info, err.Error())
		return
	}
	for _, c := range rows.Columns {
		t := columnType(c.Type)
		capi.BindAddResultColumn(info, c.Name, t)
		capi.DestroyLogicalType(&t)
	}
	capi.BindSetCardinality(info, capi.IdxT(rows.MaxLen), false)
	capi.BindSetBindData(info, newHandle(&rows), C.hithertoForget)
}

// rowScan always has the next page on its way, if there is one.
type rowScan struct {
	*protocol.Rowset
	columns []int
	next    chan *rpc.Call
}

// reads counts the calls that are under way.
var reads = make(chan struct{}, protocol.MaxReads)

func (s *rowScan) fetch(row int) {
	next := make(chan *rpc.Call, 1)
	s.next = next
	go func() {
		reads <- struct{}{}
		place := protocol.Place{Loan: s.Loan, Row: row, Columns: s.columns}
		next <- <-server.Go(protocol.ReadCall, place, &protocol.Fetched{}, nil).Done
		<-reads
	}()
}

//export hithertoInitRows
func hithertoInitRows(pointer unsafe.Pointer) {
	info := capi.InitInfo{Ptr: pointer}
	scan := &rowScan{Rowset: valueOf[protocol.Rowset](capi.InitGetBindData(info))}
	for i := range capi.InitGetColumnCount(info) {
		// To count rows, it asks for a column that the rowset does not have, and does not look at it.
		scan.columns = append(scan.columns, int(min(capi.InitGetColumnIndex(info, i), capi.IdxT(len(scan.Columns)-1))))
	}
	if scan.MaxLen > 0 {
		scan.fetch(0)
	}
	capi.InitSetInitData(info, newHandle(scan), C.hithertoForget)
}

//export hithertoReadRows
func hithertoReadRows(pointer, output unsafe.Pointer) {
	info, chunk := capi.FunctionInfo{Ptr: pointer}, capi.DataChunk{Ptr: output}
	scan, size := valueOf[rowScan](capi.FunctionGetInitData(info)), 0
	// A chunk with no rows would end the scan.
	for size == 0 && scan.next != nil {
		call := <-scan.next
		if scan.next = nil; call.Error != nil {
			capi.FunctionSetError(info, protocol.UnreadRows+call.Error.Error())
			return
		}
		fetched := call.Reply.(*protocol.Fetched)
		if !fetched.Last {
			scan.fetch(fetched.End)
		}
		size = fetched.Page[0].Len()
		for i, column := range fetched.Page {
			if !putAll(capi.DataChunkGetVector(chunk, capi.IdxT(i)), &column) {
				capi.FunctionSetError(info, protocol.UnreadRows+"there is no memory for their lists")
				return
			}
		}
	}
	capi.DataChunkSetSize(chunk, capi.IdxT(size))
}
