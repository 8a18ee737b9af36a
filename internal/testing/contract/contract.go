// Package contract lets tests call any method of the API from its descriptor
// alone, over gRPC and over REST, so that a new method is covered unasked.
package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Method is one RPC, with its REST route if it has one.
type Method struct {
	protoreflect.MethodDescriptor
	// Verb and Route are empty for a method that is gRPC only. Body is "*", a field's name or "".
	Verb, Route, Body string
}

// Methods returns all methods of a protobuf package, with their routes from a file of HTTP rules.
func Methods(pkg protoreflect.FullName, rulesFile string) (methods []Method) {
	var config struct {
		HTTP struct{ Rules []map[string]string }
	}
	must(0, yaml.Unmarshal(must(os.ReadFile(rulesFile)), &config))
	protoregistry.GlobalFiles.RangeFilesByPackage(pkg, func(file protoreflect.FileDescriptor) bool {
		for service := range each(file.Services()) {
			for descriptor := range each(service.Methods()) {
				m := Method{MethodDescriptor: descriptor}
				for _, rule := range config.HTTP.Rules {
					for _, verb := range []string{"get", "post", "put"} {
						if rule["selector"] == string(m.FullName()) && rule[verb] != "" {
							m.Verb = verb
							m.Route = rule[verb]
							m.Body = rule["body"]
						}
					}
				}
				methods = append(methods, m)
			}
		}
		return true
	})
	slices.SortFunc(methods, func(a, b Method) int { return cmp.Compare(a.FullName(), b.FullName()) })
	return methods
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func each[T any](list interface {
	Len() int
	Get(int) T
}) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < list.Len() && yield(list.Get(i)); i++ { //nolint:revive // The condition does the work.
		}
	}
}

// Path returns the name by which gRPC knows the method.
func (m Method) Path() string { return fmt.Sprintf("/%s/%s", m.Parent().FullName(), m.Name()) }

// Request returns a request in which text gives each string by its field's name, and all numbers are n.
func (m Method) Request(text func(field string) string, n int32) proto.Message {
	request := dynamicpb.NewMessage(m.Input())
	fill(request, text, n)
	return request
}

func fill(message protoreflect.Message, text func(string) string, n int32) {
	for field := range each(message.Descriptor().Fields()) {
		value := func(of protoreflect.FieldDescriptor, blank protoreflect.Value) protoreflect.Value {
			switch blank.Interface().(type) {
			case protoreflect.Message:
				fill(blank.Message(), text, n)
				return blank
			case string:
				return protoreflect.ValueOf(text(string(of.Name())))
			case []byte:
				return protoreflect.ValueOf([]byte(text(string(of.Name()))))
			}
			number := reflect.ValueOf(n)
			if want := reflect.TypeOf(blank.Interface()); number.CanConvert(want) {
				return protoreflect.ValueOf(number.Convert(want).Interface())
			}
			return protoreflect.ValueOf(n != 0)
		}
		switch name := string(field.Name()); {
		case n == 0 && text(name) == "":
		case field.IsMap():
			entries := message.Mutable(field).Map()
			entries.Set(protoreflect.ValueOf(text(name)).MapKey(), value(field, entries.NewValue()))
		case field.IsList():
			list := message.Mutable(field).List()
			list.Append(value(field, list.NewElement()))
		default:
			message.Set(field, value(field, message.NewField(field)))
		}
	}
}

// GRPC calls the method, and returns its first response. A stream that is silent for a moment counts as empty.
func (m Method) GRPC(
	ctx context.Context,
	conn grpc.ClientConnInterface,
	request proto.Message,
	patience time.Duration,
) (proto.Message, error) {
	response := dynamicpb.NewMessage(m.Output())
	if !m.IsStreamingServer() {
		return response, conn.Invoke(ctx, m.Path(), request, response)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, m.Path())
	if err == nil {
		_, _ = stream.SendMsg(request), stream.CloseSend() // Receiving returns the cause.
		err = stream.RecvMsg(response)
	}
	if errors.Is(err, io.EOF) || status.Code(err) == codes.DeadlineExceeded {
		err = nil
	}
	return response, err
}

var parameter = regexp.MustCompile(`\{(\w+)\}`)

// REST calls the method's route, and returns its first response.
func (m Method) REST(ctx context.Context, server, token string, request proto.Message) (proto.Message, error) {
	fields := gjson.ParseBytes(must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(request)))
	path := parameter.ReplaceAllStringFunc(
		m.Route,
		func(name string) string { return client.Path("", fields.Get(name[1:len(name)-1]).String())[1:] },
	)
	body := fields.Raw
	query := url.Values{}
	if m.Body != "*" {
		body = fields.Get(m.Body).Raw
		for name, value := range fields.Map() {
			switch {
			case name == m.Body || strings.Contains(m.Route, "{"+name+"}"):
			case value.IsObject():
				for key, entry := range value.Map() {
					query.Set(name+"["+key+"]", entry.String())
				}
			default:
				for _, item := range value.Array() {
					query.Add(name, item.String())
				}
			}
		}
	}
	call := must(
		http.NewRequestWithContext(
			ctx,
			strings.ToUpper(m.Verb),
			server+path+"?"+query.Encode(),
			strings.NewReader(body),
		),
	)
	call.Header.Set("Authorization", "Bearer "+token)
	answer, err := web.Client.Do(call)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	var first json.RawMessage
	if err := json.NewDecoder(answer.Body).Decode(&first); err != nil {
		return nil, fmt.Errorf("%s: %w", answer.Status, err)
	}
	result := gjson.ParseBytes(first)
	response := dynamicpb.NewMessage(m.Output())
	if m.IsStreamingServer() {
		first = []byte(result.Get("result").Raw)
		result = result.Get("[error,@this].0")
	}
	if answer.StatusCode != http.StatusOK {
		return response, status.Error(codes.Code(result.Get("code").Int()), result.Get("message").Str)
	}
	return response, protojson.Unmarshal(first, response)
}

// Junk has texts that no method may fail on.
var Junk = []string{
	"",
	"x",
	"a b",
	"../..%00",
	"\x00\n<script>\u202e",
	"sha256:" + strings.Repeat("f", 64),
	strings.Repeat("é", 20_000),
}

// CheckOpenAPI says how the operations of an OpenAPI document differ from the methods' routes.
func CheckOpenAPI(document string, methods []Method) error {
	var described, routed []string
	for path, operations := range gjson.Get(document, "paths").Map() {
		for verb, operation := range operations.Map() {
			described = append(
				described,
				fmt.Sprint(operation.Get("operationId").Str, " ", verb, " ", parameter.ReplaceAllString(path, "{}")),
			)
		}
	}
	for _, m := range methods {
		if m.Verb != "" {
			routed = append(
				routed,
				fmt.Sprint(
					m.Parent().Name(),
					"_",
					m.Name(),
					" ",
					m.Verb,
					" ",
					parameter.ReplaceAllString(m.Route, "{}"),
				),
			)
		}
	}
	for _, tag := range gjson.Get(document, "tags.#.name").Array() {
		if !slices.ContainsFunc(routed, func(route string) bool { return strings.HasPrefix(route, tag.Str+"_") }) {
			return fmt.Errorf("OpenAPI describes %s, which has no route", tag.Str)
		}
	}
	slices.Sort(described)
	slices.Sort(routed)
	if len(routed) == 0 || !slices.Equal(described, routed) {
		return fmt.Errorf("OpenAPI describes %q, and the routes are %q", described, routed)
	}
	return nil
}
