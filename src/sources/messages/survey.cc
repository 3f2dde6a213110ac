#include "sources/messages/survey.h"

#include "base/strings.h"
#include "sources/debezium/census.h"
#include "sources/debezium/envelope.h"

namespace silt::sources::messages {
namespace {

// Throws BadRecord.
std::string DecodeAsJson(Format format, std::string_view bytes, const Message& message,
                         std::string_view header_name, Registry* registry) {
  if (!NeedsSchema(format)) {
    return std::string(WithoutFrame(bytes));
  }
  std::optional<std::string_view> named;
  if (message.headers != nullptr && MayHaveSchemaHeader(format, bytes)) {
    for (const Header& header : message.headers->Read()) {
      named = header.key == header_name ? header.value : named;
    }
  }
  const auto frame = ReadFrame(bytes, named, format == Format::kProtobuf);
  const WriterSchema* schema = frame ? registry->Find(format, frame->schema_name) : nullptr;
  if (schema == nullptr) {
    throw records::BadRecord("it names no {} schema of the registry", FormatName(format));
  }
  return schema->DecodeKey(frame->payload);
}

// A key in another format names no columns.
std::string KeyAsJson(const Options& options, const Message& message, Registry* registry) {
  try {
    return message.key ? DecodeAsJson(options.key_format.value_or(options.format), *message.key,
                                      message, kKeySchemaHeader, registry)
                       : "";
  } catch (const records::BadRecord&) {
    return "";
  }
}

// Marks that no longer fit, as of a topic that was made again, cost only a second reading.
std::unique_ptr<Reader> OpenSurveyed(const Surveyed& source, const Json& marks) {
  try {
    return source.open(marks);
  } catch (const TransientError&) {
    throw;
  } catch (const Error&) {
    return source.open(Json());
  }
}

}  // namespace

FoundTables Survey(const Options& options, const SurveyRequest& request, const Surveyed& source) {
  constexpr size_t kMessagesAtOnce = 10'000;
  Json stored =
      Json::parse(request.storage.ReadIfPresent(request.path).value_or(""), nullptr, false);
  if (!stored.is_object() || stored["basis"] != request.basis) {
    stored = Json::object();
  }
  const auto& envelope = dynamic_cast<const debezium::ChangeEnvelope&>(*options.envelope);
  debezium::Census census(envelope.settings().producer, stored["topics"]);
  const std::unique_ptr<Reader> reader = OpenSurveyed(source, stored["marks"]);
  if (!reader->lost().empty() && !options.skips_lost) {
    return {census.Tables(source.reads).tables,
            fmt::format("messages of {} were deleted before silt had looked for new tables in "
                        "them: {}. Set on_data_loss skip to go on without them.",
                        reader->name(), Join(reader->lost(), "; "))};
  }
  const auto add = [&](const Message& message) {
    const std::string_view topic = reader->NameOf(message.partition);
    try {
      if (message.value) {
        census.Add(topic, KeyAsJson(options, message, source.registry),
                   DecodeAsJson(options.format, *message.value, message, kValueSchemaHeader,
                                source.registry));
      }
    } catch (const records::BadRecord& fault) {
      census.AddUnreadable(topic, fmt::format("{}{}: {}", reader->PlaceOf(message.partition),
                                              message.offset, fault.what()));
    }
  };
  while ((!request.deadline || std::chrono::steady_clock::now() < *request.deadline) &&
         reader->HasMore()) {
    reader->Poll(kMessagesAtOnce, add);
    reader->Acknowledge();
  }
  const Json findings = {
      {"basis", request.basis}, {"marks", reader->Marks()}, {"topics", census.ToJson()}};
  reader->Close(false);
  if (request.keeps_findings && findings != stored) {
    request.storage.Replace(request.path, ToText(findings));
  }
  return census.Tables(source.reads);
}

}  // namespace silt::sources::messages
