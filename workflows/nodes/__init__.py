"""The types of node, in the order of the editor's palette."""

from workflows.nodes import flow, people, tasks
from workflows.nodes.base import NodeType

TYPES: dict[str, NodeType] = {
    each.key: each
    for each in (
        tasks.BotNode(),
        tasks.PromptNode(),
        tasks.ToolNode(),
        flow.Condition(),
        flow.Parallel(),
        flow.Join(),
        flow.ForEach(),
        people.Approval(),
        flow.Wait(),
        flow.Transform(),
        people.Notify(),
    )
}
