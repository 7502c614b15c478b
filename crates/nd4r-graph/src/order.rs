//! Sorts nodes that were given in any order.

/// Orders the nodes `0..count` so that each follows its `sources`, and keeps their order where that is
/// already so. The error holds the nodes of a cycle.
///
/// ```
/// use nd4r_graph::topological_order;
///
/// assert_eq!(topological_order(3, |node| if node == 0 { vec![2] } else { vec![] }), Ok(vec![2, 0, 1]));
/// assert_eq!(topological_order(2, |node| vec![1 - node]), Err(vec![0, 1]));
/// ```
pub fn topological_order(
    count: usize,
    sources: impl Fn(usize) -> Vec<usize>,
) -> Result<Vec<usize>, Vec<usize>> {
    #[derive(Clone, Copy)]
    enum Mark {
        New,
        Open,
        Done,
    }
    let (mut marks, mut order) = (vec![Mark::New; count], Vec::with_capacity(count));
    // A stack of our own serves chains of any length. Its root stands for the whole graph.
    let mut path = vec![(None, Vec::from_iter(0..count).into_iter())];
    while let Some((node, pending)) = path.last_mut() {
        match pending.next().map(|source| (source, marks[source])) {
            Some((_, Mark::Done)) => {}
            Some((source, Mark::New)) => {
                marks[source] = Mark::Open;
                path.push((Some(source), sources(source).into_iter()));
            }
            Some((source, Mark::Open)) => {
                return Err(path.iter().filter_map(|step| step.0).skip_while(|&it| it != source).collect());
            }
            None => {
                if let Some(node) = *node {
                    marks[node] = Mark::Done;
                    order.push(node);
                }
                path.pop();
            }
        }
    }
    Ok(order)
}
