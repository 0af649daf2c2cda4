"""Unbatched reference implementations of the tasks, for checking the batched code.

Each class has one method per predicate. `get_successors` maps each legal action other than `wait`
to its next observation.
"""

from itertools import permutations


class ReferenceTask:
    def __init__(self, observation):
        self.observation = tuple(int(entry) for entry in observation)
        self.size = self.observation[0]

    def replace_entries(self, entries):
        return tuple(entries.get(index, old) for index, old in enumerate(self.observation))

    def get_legal_successors(self):
        return {} if self.solved() else self.get_successors()

    def count_optimal_moves(self):
        """Return the length of a shortest plan, by breadth-first search."""
        visited, frontier, depth = {self.observation}, [self], 0
        while not any(state.solved() for state in frontier):
            reached = {
                after for state in frontier for after in state.get_successors().values()
            } - visited
            assert reached, "the goal cannot be reached"
            visited |= reached
            frontier, depth = [type(self)(observation) for observation in reached], depth + 1
        return depth


class BlocksWorld(ReferenceTask):
    steps_per_object = 4

    def __init__(self, observation):
        super().__init__(observation)
        self.capacity = len(observation) // 2
        self.objects = range(self.size + 1)
        self.supports = {x: self.observation[x] for x in self.objects[1:]}
        self.goal = {x: self.observation[self.capacity + x] for x in self.objects[1:]}

    def get_successors(self):
        return {
            x * (self.capacity + 1) + y: self.replace_entries({x: y})
            for x, y in permutations(filter(self.clear, self.objects), 2)
            if x != 0 and self.supports[x] != y
        }

    def list_blocks_under(self, x, supports):
        below = supports.get(x, 0)
        return [below, *self.list_blocks_under(below, supports)] if below else []

    def solved(self):
        return self.supports == self.goal

    def table(self, x):
        return x == 0

    def on(self, x, y):
        return self.supports.get(x) == y

    def goal_on(self, x, y):
        return self.goal.get(x) == y

    def clear(self, x):
        return x == 0 or x not in self.supports.values()

    def placed(self, x):
        return self.list_blocks_under(x, self.supports) == self.list_blocks_under(x, self.goal)

    def on_table(self, x):
        return self.on(x, 0)

    def goal_on_table(self, x):
        return self.goal_on(x, 0)

    def goal_top(self, x):
        return x not in self.goal.values()

    def on_goal_support(self, x):
        return x != 0 and self.supports[x] == self.goal[x]

    def highest(self, x):
        heights = {
            block: len(self.list_blocks_under(block, self.supports)) for block in self.supports
        }
        return heights.get(x) == max(heights.values())

    def above(self, x, y):
        return y in self.list_blocks_under(x, self.supports)

    def goal_above(self, x, y):
        return y in self.list_blocks_under(x, self.goal)


class Sorting(ReferenceTask):
    steps_per_object = 2

    def __init__(self, observation):
        super().__init__(observation)
        self.capacity = len(observation) - 1
        self.objects = range(self.size)
        self.values = list(self.observation[1 : self.size + 1])

    def get_successors(self):
        return {
            x * self.capacity + y: self.replace_entries(
                {1 + x: self.values[y], 1 + y: self.values[x]}
            )
            for x, y in permutations(self.objects, 2)
        }

    def solved(self):
        return self.values == sorted(self.values)

    def left_of(self, x, y):
        return x < y

    def less_than(self, x, y):
        return self.values[x] < self.values[y]

    def same_rank(self, x, y):
        return sum(value < self.values[x] for value in self.values) == y

    def just_left_of(self, x, y):
        return x + 1 == y

    def placed(self, x):
        return self.values[x] == sorted(self.values)[x]

    def left_placed(self, x):
        return all(map(self.placed, self.objects[:x]))

    def right_placed(self, x):
        return all(map(self.placed, self.objects[x + 1 :]))

    def smallest(self, x):
        return self.values[x] == min(self.values)

    def largest(self, x):
        return self.values[x] == max(self.values)


class ShortestPath(ReferenceTask):
    steps_per_object = 2

    def __init__(self, observation):
        super().__init__(observation)
        self.capacity = round((len(observation) - 3) ** 0.5)
        self.objects = range(self.size)
        self.current_node, self.target_node = self.observation[1:3]

    def get_successors(self):
        return {
            x + 1: self.replace_entries({1: x}) for x in self.list_neighbours(self.current_node)
        }

    def list_neighbours(self, x):
        return [y for y in self.objects if self.edge(x, y)]

    def solved(self):
        return self.current_node == self.target_node

    def edge(self, x, y):
        return self.observation[3 + x * self.capacity + y] == 1

    def current(self, x):
        return x == self.current_node

    def target(self, x):
        return x == self.target_node

    def adjacent(self, x):
        return self.edge(x, self.current_node)

    def next_to_target(self, x):
        return self.edge(x, self.target_node)

    def closer(self, x):
        within, nearer = {self.target_node}, set()
        while self.current_node not in within:
            nearer, within = within, within.union(*map(self.list_neighbours, within))
        return x in nearer

    def dead_end(self, x):
        return len(self.list_neighbours(x)) == 1

    def busier(self, x):
        return len(self.list_neighbours(x)) > len(self.list_neighbours(self.current_node))


REFERENCE_TASKS = {
    "LogicBlocksWorld-v0": BlocksWorld,
    "LogicSorting-v0": Sorting,
    "LogicShortestPath-v0": ShortestPath,
}
