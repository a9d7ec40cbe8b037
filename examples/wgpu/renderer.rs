//! A small renderer on wgpu that writes timestamp queries. It knows nothing of gpuscope.

use std::error::Error;

use wgpu::{BufferUsages, Features};

pub const PARTICLES: u32 = 1 << 15;
pub const GROUP_SIZE: u32 = 64;
const PARTICLE_BYTES: u64 = 16;
const PICTURE: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;

/// The first and last tick of the frame, the compute pass, its two dispatches, the render pass and its draw.
pub type Timestamps = [[u64; 2]; 6];
const QUERIES: u32 = 12;
const QUERY_BYTES: u64 = size_of::<Timestamps>() as u64;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub struct Renderer {
    pub name: String,
    /// The length of a tick.
    pub period_ns: f32,
    device: wgpu::Device,
    queue: wgpu::Queue,
    particles: wgpu::Buffer,
    /// Each with its view of the particles.
    kernels: [(wgpu::ComputePipeline, wgpu::BindGroup); 2],
    points: wgpu::RenderPipeline,
    picture: wgpu::TextureView,
}

/// A frame that has been submitted.
pub struct InFlight {
    device: wgpu::Device,
    submission_index: Option<wgpu::SubmissionIndex>,
    readback: wgpu::Buffer,
}

impl Renderer {
    /// Opens the adapter that `WGPU_ADAPTER_NAME` names, or else the default one.
    pub fn open() -> Result<Self> {
        let instance = wgpu::Instance::default();
        let adapter = wgpu::util::initialize_adapter_from_env_or_default(&instance, None);
        let adapter = pollster::block_on(adapter)?;
        let required_features = Features::TIMESTAMP_QUERY
            | Features::TIMESTAMP_QUERY_INSIDE_ENCODERS
            | Features::TIMESTAMP_QUERY_INSIDE_PASSES;
        let wanted = wgpu::DeviceDescriptor { required_features, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&wanted))?;

        let module = device.create_shader_module(wgpu::include_wgsl!("particles.wgsl"));
        let bytes = u64::from(PARTICLES) * PARTICLE_BYTES;
        let particles = buffer(&device, bytes, BufferUsages::STORAGE | BufferUsages::VERTEX);
        Ok(Self {
            name: adapter.get_info().name,
            period_ns: queue.get_timestamp_period(),
            kernels: ["attract", "advance"].map(|name| kernel(&device, &module, name, &particles)),
            points: points(&device, &module),
            picture: picture(&device),
            particles,
            device,
            queue,
        })
    }

    pub fn submit_frame(&self) -> InFlight {
        let queries = self.device.create_query_set(&wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: QUERIES,
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.write_timestamp(&queries, 0);
        self.simulate(&mut encoder, &queries);
        self.render(&mut encoder, &queries);
        encoder.write_timestamp(&queries, 1);

        let resolved = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let resolved = buffer(&self.device, QUERY_BYTES, resolved);
        let readback = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let readback = buffer(&self.device, QUERY_BYTES, readback);
        encoder.resolve_query_set(&queries, 0..QUERIES, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &readback, 0, QUERY_BYTES);
        // A failure shows when the mapping is read.
        encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, .., |_| ());
        let submission_index = self.queue.submit([encoder.finish()]);
        InFlight { device: self.device.clone(), submission_index, readback }
    }

    fn simulate(&self, encoder: &mut wgpu::CommandEncoder, query_set: &wgpu::QuerySet) {
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: None,
            timestamp_writes: Some(wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(2),
                end_of_pass_write_index: Some(3),
            }),
        });
        for ((pipeline, bindings), query) in self.kernels.iter().zip([4, 6]) {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bindings, &[]);
            pass.write_timestamp(query_set, query);
            pass.dispatch_workgroups(PARTICLES / GROUP_SIZE, 1, 1);
            pass.write_timestamp(query_set, query + 1);
        }
    }

    fn render(&self, encoder: &mut wgpu::CommandEncoder, query_set: &wgpu::QuerySet) {
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(wgpu::RenderPassColorAttachment {
                view: &self.picture,
                depth_slice: None,
                resolve_target: None,
                ops: wgpu::Operations::default(),
            })],
            timestamp_writes: Some(wgpu::RenderPassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(8),
                end_of_pass_write_index: Some(9),
            }),
            ..Default::default()
        });
        pass.set_pipeline(&self.points);
        pass.set_vertex_buffer(0, self.particles.slice(..));
        pass.write_timestamp(query_set, 10);
        pass.draw(0..PARTICLES, 0..1);
        pass.write_timestamp(query_set, 11);
    }
}

impl InFlight {
    /// Waits for the frame, and reads its queries back.
    pub fn timestamps(self) -> Result<Timestamps> {
        let submission_index = self.submission_index;
        self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None })?;
        Ok(bytemuck::pod_read_unaligned(&self.readback.get_mapped_range(..)?))
    }
}

fn buffer(device: &wgpu::Device, size: u64, usage: BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

fn kernel(
    device: &wgpu::Device,
    module: &wgpu::ShaderModule,
    name: &str,
    particles: &wgpu::Buffer,
) -> (wgpu::ComputePipeline, wgpu::BindGroup) {
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(name),
        layout: None,
        module,
        entry_point: Some(name),
        compilation_options: Default::default(),
        cache: None,
    });
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: particles.as_entire_binding() }],
    });
    (pipeline, bindings)
}

fn points(device: &wgpu::Device, module: &wgpu::ShaderModule) -> wgpu::RenderPipeline {
    device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: Some("points"),
        layout: None,
        vertex: wgpu::VertexState {
            module,
            entry_point: Some("place"),
            compilation_options: Default::default(),
            buffers: &[Some(wgpu::VertexBufferLayout {
                array_stride: PARTICLE_BYTES,
                step_mode: wgpu::VertexStepMode::Vertex,
                attributes: &wgpu::vertex_attr_array![0 => Float32x2],
            })],
        },
        primitive: wgpu::PrimitiveState {
            topology: wgpu::PrimitiveTopology::PointList,
            ..Default::default()
        },
        depth_stencil: None,
        multisample: Default::default(),
        fragment: Some(wgpu::FragmentState {
            module,
            entry_point: Some("shade"),
            compilation_options: Default::default(),
            targets: &[Some(PICTURE.into())],
        }),
        multiview_mask: None,
        cache: None,
    })
}

fn picture(device: &wgpu::Device) -> wgpu::TextureView {
    let texture = device.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: 512, height: 512, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: PICTURE,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    texture.create_view(&Default::default())
}
