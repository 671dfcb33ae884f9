#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "fuzz/mutations.h"
#include "import/onnx/operators/operators.h"

namespace lowbit::fuzz {
namespace {

constexpr const char* kPassedThrough[] = {"Transpose", "Relu",    "Identity", "Flatten", "Squeeze",
                                          "Sigmoid",   "Softmax", "Shape",    "Add",     "Mul"};

std::string new_name(Dice& dice) { return "v" + std::to_string(dice.below(100000)); }

std::string any_value(Message& graph, Dice& dice) {
  std::vector<std::string_view> names = {""};
  for (const Message* tensor : graph.all(kGraphInitializer))
    names.push_back(tensor->text_of(kTensorName));
  for (const Message* input : graph.all(kGraphInput)) names.push_back(input->text_of(kName));
  for (Message* node : graph.all(kGraphNode)) {
    for (const Message* output : node->all(kNodeOutput)) names.emplace_back(output->bytes);
  }
  return std::string(dice.pick(names));
}

void change_attribute(Message& attribute, Dice& dice) {
  std::vector<int64_t> list = attribute.integers_of(kAttributeInts);
  if (!list.empty()) {
    int64_t& chosen = list[dice.below(list.size())];
    chosen = dice.integer(chosen);
    if (dice.one_in(4)) std::swap(chosen, list.front());
    if (dice.one_in(6)) list.resize(dice.below(list.size() + 3), list.back());
    attribute.set_integers(kAttributeInts, list);
  } else if (!attribute.all(kAttributeInt).empty()) {
    attribute.set_integers(kAttributeInt, {dice.integer(attribute.integer_of(kAttributeInt))});
  } else if (!attribute.all(kAttributeFloat).empty()) {
    attribute.field(kAttributeFloat).bits = std::bit_cast<uint32_t>(dice.real());
  } else {
    mutate_field(attribute, dice);
  }
}

// A huge dilation or kernel is valid only with as much padding, or as large a stride.
void enlarge_lists(Message& node, Dice& dice) {
  const int64_t large = dice.pick(kOddIntegers);
  for (Message* attribute : node.all(kNodeAttribute)) {
    std::vector<int64_t> list = attribute->integers_of(kAttributeInts);
    if (list.empty() || dice.one_in(3)) continue;
    std::fill(list.begin() + static_cast<ptrdiff_t>(dice.one_in(2) ? 0 : list.size() - 1),
              list.end(), large);
    attribute->set_integers(kAttributeInts, list);
  }
}

// Most seeds leave most attributes out, so a node borrows those that its operator had in others.
void borrow_attribute(Message& node, Dice& dice) {
  constexpr size_t kMostKept = 64;
  static std::map<std::string, std::vector<Message>, std::less<>> seen;
  std::vector<Message>& known = seen[std::string(node.text_of(kNodeOp))];
  for (const Message* attribute : node.all(kNodeAttribute)) {
    if (known.size() < kMostKept) {
      known.push_back(*attribute);
    } else {
      known[dice.below(kMostKept)] = *attribute;
    }
  }
  if (known.empty()) return;
  Message borrowed = dice.pick(known);
  std::erase_if(node.fields, [&](const Message& field) {
    return field.number == kNodeAttribute && field.text_of(kName) == borrowed.text_of(kName);
  });
  if (!dice.one_in(4)) node.fields.push_back(std::move(borrowed));
}

void rewire(Message& graph, Message& node, Dice& dice) {
  const std::vector<Message*> inputs = node.all(kNodeInput);
  if (dice.one_in(6)) {
    node.fields.push_back(Message::text(kNodeOutput, new_name(dice)));
  } else if (inputs.empty() || dice.one_in(4)) {
    node.fields.push_back(Message::text(kNodeInput, any_value(graph, dice)));
  } else {
    dice.pick(inputs)->bytes = any_value(graph, dice);
  }
}

// Puts a simple node, or a copy of one that is there, on an edge: the passes' near misses.
void insert_node(Message& graph, Message& reader, Dice& dice) {
  const std::vector<Message*> inputs = reader.all(kNodeInput);
  if (inputs.empty()) return;
  Message& edge = *dice.pick(inputs);
  Message node = *dice.pick(graph.all(kGraphNode));
  if (dice.one_in(2) || node.all(kNodeInput).empty()) {
    const std::string op = dice.pick(kPassedThrough);
    node.fields = {Message::text(kNodeOp, op), Message::text(kNodeInput, "")};
    if (op == "Add" || op == "Mul")
      node.fields.push_back(Message::text(kNodeInput, any_value(graph, dice)));
  }
  node.all(kNodeInput).front()->bytes = std::exchange(edge.bytes, new_name(dice));
  node.remove(kNodeOutput);
  node.fields.push_back(Message::text(kNodeOutput, edge.bytes));
  graph.fields.push_back(std::move(node));
}

// Returns the name of the result of a new node, whose second input is a constant list.
std::string add_node(std::vector<Message>& added, Message node, const std::string& input,
                     const std::vector<int64_t>& list, Dice& dice) {
  constexpr int64_t kInt64 = 7;
  std::string name = new_name(dice);
  Message constant{.number = kGraphInitializer, .kind = Kind::tensor};
  constant.set_integers(kTensorDims, {std::ssize(list)});
  constant.set_integers(kTensorType, {kInt64});
  constant.field(kTensorName).bytes = name + "c";
  constant.field(kTensorData)
      .bytes.assign(reinterpret_cast<const char*>(list.data()), list.size() * sizeof(int64_t));
  node.fields.insert(node.fields.end(),
                     {Message::text(kNodeInput, input), Message::text(kNodeInput, name + "c"),
                      Message::text(kNodeOutput, name)});
  added.insert(added.end(), {std::move(constant), std::move(node)});
  return name;
}

// Nodes are planned before their inputs are allocated, so those can be larger than any feed.
void stretch_inputs(Message& graph, Message& reader, Dice& dice) {
  constexpr uint32_t kAttributeType = 20;
  const auto node_of = [](const char* op) {
    return Message{
        .number = kGraphNode, .kind = Kind::node, .fields = {Message::text(kNodeOp, op)}};
  };
  const int64_t huge = (int64_t{1} << (20 + dice.below(43))) - static_cast<int64_t>(dice.below(2));
  std::vector<Message> added;
  for (Message* edge : reader.all(kNodeInput)) {
    std::vector<int64_t> shape(1 + dice.below(4), 1);
    shape[0] = huge;
    Message gather = node_of("Gather");
    gather.field(kNodeAttribute).fields = {Message::text(kName, "axis"),
                                           Message::integer(kAttributeInt, -std::ssize(shape)),
                                           Message::integer(kAttributeType, 2)};
    const std::string first = add_node(added, gather, edge->bytes, {0}, dice);
    edge->bytes = add_node(added, node_of("Expand"), first, shape, dice);
    if (dice.one_in(2)) break;
  }
  graph.fields.insert(graph.fields.end(), added.begin(), added.end());
}

void bypass(Message& node) {
  node.fields = {Message::text(kNodeOp, "Identity"),
                 Message::text(kNodeInput, node.all(kNodeInput).front()->bytes),
                 Message::text(kNodeOutput, node.all(kNodeOutput).front()->bytes)};
}

void add_output(Message& graph, Dice& dice) {
  graph.fields.push_back({.number = kGraphOutput,
                          .kind = Kind::value_info,
                          .fields = {Message::text(kName, any_value(graph, dice))}});
}

void change_opset(Message& model, Dice& dice) {
  if (const std::vector<Message*> opsets = model.everything(Kind::opset); !opsets.empty()) {
    opsets.front()->set_integers(kOpsetVersion, {static_cast<int64_t>(7 + dice.below(22))});
  }
}

// Every place that names a value.
std::vector<std::string*> names_in(Message& graph) {
  std::vector<std::string*> names;
  for (Message* message : graph.everything()) {
    for (Message& field : message->fields) {
      const bool is_edge = field.number == kNodeInput || field.number == kNodeOutput;
      const bool is_name = (message->kind == Kind::node && is_edge) ||
                           (message->kind == Kind::tensor && field.number == kTensorName) ||
                           (message->kind == Kind::value_info && field.number == kName);
      if (is_name && !field.bytes.empty()) names.push_back(&field.bytes);
    }
  }
  return names;
}

}  // namespace

void mutate_nodes(Message& model, Dice& dice) {
  const std::vector<Message*> graphs = model.everything(Kind::graph);
  if (graphs.empty()) return;
  Message& graph = *dice.pick(graphs);
  const std::vector<Message*> nodes = graph.all(kGraphNode);
  if (nodes.empty()) return;
  Message& node = *dice.pick(nodes);
  const std::vector<Message*> attributes = graph.everything(Kind::attribute);
  const size_t roll = dice.below(attributes.empty() ? 12 : 19);
  if (roll < 3) {
    borrow_attribute(node, dice);
  } else if (roll < 5) {
    rewire(graph, node, dice);
  } else if (roll < 7) {
    insert_node(graph, node, dice);
  } else if (roll == 7) {
    if (!node.all(kNodeInput).empty() && !node.all(kNodeOutput).empty()) bypass(node);
  } else if (roll == 8) {
    node.field(kNodeOp).bytes = dice.pick(onnx::all_operators()).name;
  } else if (roll == 9) {
    add_output(graph, dice);
  } else if (roll == 10) {
    change_opset(model, dice);
  } else if (roll == 11) {
    stretch_inputs(graph, node, dice);
  } else if (roll == 12) {
    enlarge_lists(node, dice);
  } else {
    change_attribute(*dice.pick(attributes), dice);
  }
}

void graft(Message& model, Message other, Dice& dice) {
  Message& graph = model.field(kModelGraph);
  Message& added = other.field(kModelGraph);
  const std::vector<Message*> outputs = graph.all(kGraphOutput);
  const std::vector<Message*> nodes = added.all(kGraphNode);
  if (outputs.empty() || nodes.empty() || nodes.front()->all(kNodeInput).empty()) return;
  const std::string prefix = new_name(dice);
  for (std::string* name : names_in(added)) name->insert(0, prefix);
  nodes.front()->all(kNodeInput).front()->bytes = dice.pick(outputs)->text_of(kName);
  if (dice.one_in(2)) graph.remove(kGraphOutput);
  graph.fields.insert(graph.fields.end(), added.fields.begin(), added.fields.end());
}

}  // namespace lowbit::fuzz
